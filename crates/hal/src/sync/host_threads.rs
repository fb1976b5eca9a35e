//! Threads for host calls and file I/O, which may block and so must hold up neither the thread that
//! released them nor a driver's. They start on demand and end when idle.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use halvik_base::fork::{self, PerProcess};
use halvik_base::{Result, error};

use super::wait::Wakeup;
use super::{Executor, Fence};
use crate::worklist;

/// Past this many calls at once, the next waits for one of them to return or to wait for a fence.
const MOST_BUSY: usize = 64;
/// The same for all calls, waiting or not: well below the threads that a process can have.
const MOST_THREADS: usize = 1024;
/// The threads beyond those for a driver's completions, which every call may be waiting for.
const RESERVED: usize = 8;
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

/// A forked child has none of the threads, and their jobs are its parent's.
#[derive(Default)]
struct Shared(PerProcess<State>);

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    threads: usize,
    idle: Vec<Thread>,
    waits: Vec<Awaited>,
    closed: bool,
}

/// What a call is waiting for.
struct Awaited {
    wakeup: Arc<Wakeup>,
    is_own_work: bool,
    /// Whether it comes with no signal of the host.
    is_guaranteed: bool,
}

impl HostThreads {
    /// Has `job`, which must not panic, run on one of the threads.
    pub fn run(&self, job: Job) -> Result<()> {
        self.add(job, MOST_BUSY, VecDeque::push_back)
    }

    /// The same, ahead of the jobs that are waiting for a thread.
    pub(crate) fn run_first(&self, job: Job) -> Result<()> {
        self.add(job, MOST_BUSY + RESERVED, VecDeque::push_front)
    }

    fn add(&self, job: Job, most_busy: usize, push: fn(&mut VecDeque<Job>, Job)) -> Result<()> {
        let mut state = self.0.0.lock();
        match self.0.add_thread(&mut state, most_busy) {
            Err(cause) if state.threads == 0 => {
                Err(error!(ResourceExhausted, "can't start a host thread: {cause}"))
            }
            _ => {
                push(&mut state.jobs, job);
                Ok(())
            }
        }
    }

    /// How many calls are waiting for work of their own device.
    pub(crate) fn awaiting_own_work(&self) -> usize {
        self.count_waits(|it| it.is_own_work)
    }

    /// How many calls can't go on without a signal of the host. One that asks counts too.
    pub(crate) fn awaiting_the_host(&self) -> usize {
        let asks = serving().is_some_and(|shared| Arc::ptr_eq(&shared, &self.0));
        self.count_waits(|it| !it.is_guaranteed) + usize::from(asks)
    }

    fn count_waits(&self, counts: impl Fn(&Awaited) -> bool) -> usize {
        self.0.0.lock().waits.iter().filter(|it| counts(it) && !it.wakeup.is_over()).count()
    }
}

fn serving() -> Option<Arc<Shared>> {
    SERVING.try_with(|serving| serving.get().cloned()).ok()?
}

impl Shared {
    /// Has one more thread look for a job, unless `most_busy` are busy.
    fn add_thread(self: &Arc<Self>, state: &mut State, most_busy: usize) -> std::io::Result<()> {
        if let Some(idle) = state.idle.pop() {
            idle.unpark();
        } else if state.threads < most_busy + state.waits.len().min(MOST_THREADS - MOST_BUSY) {
            let shared = self.clone();
            let serve = fork::thread_body(move || shared.serve());
            thread::Builder::new().name("halvik-host".into()).spawn(serve)?;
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
                drop(state);
                job();
                (state, ends) = (self.0.lock(), None);
                continue;
            }
            let now = Instant::now();
            let left = ends.get_or_insert(now + IDLE_LIFE).saturating_duration_since(now);
            if state.closed || left.is_zero() {
                state.threads -= 1;
                return;
            }
            state.idle.push(this.clone());
            drop(state);
            thread::park_timeout(left);
            state = self.0.lock();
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
pub(super) struct HostWait(Arc<Shared>, Arc<Wakeup>);

impl HostWait {
    /// `None` unless this is a host thread. `by` are the devices that will end the wait.
    pub(super) fn begin(wakeup: &Arc<Wakeup>, fence: &Fence, by: &[Arc<Executor>]) -> Option<Self> {
        let shared = serving()?;
        let is_own_work = by.iter().any(|it| Arc::ptr_eq(&it.host_threads.0, &shared));
        let mut state = shared.0.lock();
        let is_guaranteed = fence.is_guaranteed();
        state.waits.push(Awaited { wakeup: wakeup.clone(), is_own_work, is_guaranteed });
        if !state.jobs.is_empty() {
            // Without a new thread, the job still gets the next one that is free.
            let _ = shared.add_thread(&mut state, MOST_BUSY);
        }
        drop(state);
        Some(Self(shared, wakeup.clone()))
    }
}

impl Drop for HostWait {
    fn drop(&mut self) {
        self.0.0.lock().waits.retain(|it| !Arc::ptr_eq(&it.wakeup, &self.1));
    }
}
