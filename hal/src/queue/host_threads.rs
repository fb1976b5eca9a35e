//! Threads for host calls and file I/O, which may block and so must hold up neither the thread that
//! released them nor a driver's. They start on demand and end when idle.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use halvik_driver_api::fork;
use halvik_status::{Result, error};
use parking_lot::{Mutex, MutexGuard};

use super::worklist;
use crate::device::Core;
use crate::sync::Watch;

/// Past this many calls at once, the next waits for one of them to return or to wait for a fence.
const MOST_BUSY: usize = 64;
/// The same for all calls, waiting or not: well below the threads that a process can have.
const MOST_THREADS: usize = 1024;
/// Long enough to span the gaps in a stream of reads.
const IDLE_LIFE: Duration = Duration::from_millis(200);

type Job = Box<dyn FnOnce() + Send>;

thread_local! {
    /// The threads that this is one of.
    static SERVING: OnceCell<Arc<Shared>> = const { OnceCell::new() };
}

/// Threads for jobs that may block.
#[derive(Default)]
pub struct HostThreads(Arc<Shared>);

#[derive(Default)]
struct Shared(Mutex<State>);

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    threads: usize,
    /// They park by themselves: a thread asleep on a `parking_lot` condition variable stays in that
    /// crate's global table, which is then corrupt in a forked child.
    idle: Vec<Thread>,
    /// What calls are waiting for, and whether that is work of their own device.
    waits: Vec<(Arc<Watch>, bool)>,
    closed: bool,
    /// The [`fork::generation`] that the threads belong to.
    generation: u32,
}

impl HostThreads {
    /// Has `job`, which must not panic, run on one of the threads.
    pub fn run(&self, job: Job) -> Result<()> {
        let mut state = self.0.0.lock();
        let generation = fork::generation();
        if state.generation != generation {
            // A forked child has none of the threads, and their calls are its parent's.
            let fresh = State { generation, ..State::default() };
            std::mem::forget(std::mem::replace(&mut *state, fresh));
        }
        match self.0.add_thread(&mut state) {
            Err(cause) if state.threads == 0 => {
                Err(error!(ResourceExhausted, "can't start a host thread: {cause}"))
            }
            _ => {
                state.jobs.push_back(job);
                Ok(())
            }
        }
    }

    /// How many calls are waiting for work of their own device.
    pub(crate) fn awaiting_own_work(&self) -> usize {
        self.0.0.lock().waits.iter().filter(|(watch, own)| *own && !watch.is_over()).count()
    }
}

impl Shared {
    /// Has one more thread look for a job, unless there are too many.
    fn add_thread(self: &Arc<Self>, state: &mut State) -> std::io::Result<()> {
        if let Some(idle) = state.idle.pop() {
            idle.unpark();
        } else if state.threads < MOST_THREADS.min(MOST_BUSY + state.waits.len()) {
            let shared = self.clone();
            thread::Builder::new().name("halvik-host".into()).spawn(move || shared.serve())?;
            state.threads += 1;
        }
        Ok(())
    }

    fn serve(self: Arc<Self>) {
        worklist::mark_host_thread();
        SERVING.with(|serving| drop(serving.set(self.clone())));
        let (this, mut ends) = (thread::current(), None);
        let mut state = self.0.lock();
        loop {
            if let Some(job) = state.jobs.pop_front() {
                MutexGuard::unlocked(&mut state, job);
                ends = None;
                continue;
            }
            let now = Instant::now();
            let left = ends.get_or_insert(now + IDLE_LIFE).saturating_duration_since(now);
            if state.closed || left.is_zero() {
                state.threads -= 1;
                return;
            }
            state.idle.push(this.clone());
            MutexGuard::unlocked(&mut state, || thread::park_timeout(left));
            state.idle.retain(|idle| idle.id() != this.id());
        }
    }
}

impl Drop for HostThreads {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        state.closed = true;
        state.idle.iter().for_each(Thread::unpark);
    }
}

/// A host call's wait for a fence. It may be for a call that has no thread yet, so the waiting
/// thread doesn't count as busy.
pub(crate) struct HostWait(Arc<Shared>, Arc<Watch>);

impl HostWait {
    /// `None` unless this is a host thread. `signallers` are the devices that will end the wait.
    pub(crate) fn begin(watch: &Arc<Watch>, signallers: &[Arc<Core>]) -> Option<Self> {
        let shared = SERVING.try_with(|serving| serving.get().cloned()).ok()??;
        let own = signallers.iter().any(|core| Arc::ptr_eq(&core.host_threads.0, &shared));
        let mut state = shared.0.lock();
        state.waits.push((watch.clone(), own));
        if !state.jobs.is_empty() {
            // Without a new thread, the job still gets the next one that is free.
            let _ = shared.add_thread(&mut state);
        }
        drop(state);
        Some(Self(shared, watch.clone()))
    }
}

impl Drop for HostWait {
    fn drop(&mut self) {
        self.0.0.lock().waits.retain(|(watch, _)| !Arc::ptr_eq(watch, &self.1));
    }
}
