//! Threads for host calls and file I/O, which may block and so must hold up neither the thread that
//! released them nor a driver's. They start on demand and end when idle.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use halvik_status::{Result, error};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::worklist;

/// Past this many calls at once, the next waits for one of them to return.
const MOST_THREADS: usize = 64;
/// Long enough to span the gaps in a stream of reads.
const IDLE_LIFE: Duration = Duration::from_millis(200);

type Job = Box<dyn FnOnce() + Send>;

/// Threads for jobs that may block.
#[derive(Default)]
pub struct HostThreads(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    wake: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    threads: usize,
    busy: usize,
    closed: bool,
    /// The process that the threads are in.
    process: u32,
}

impl HostThreads {
    /// Has `job`, which must not panic, run on one of the threads.
    pub fn run(&self, job: Job) -> Result<()> {
        let mut state = self.0.state.lock();
        let process = std::process::id();
        if state.process != process {
            // A forked child has none of the threads, and their calls are its parent's.
            std::mem::forget(std::mem::replace(&mut *state, State { process, ..State::default() }));
        }
        if state.jobs.len() >= state.threads - state.busy && state.threads < MOST_THREADS {
            let shared = self.0.clone();
            match std::thread::Builder::new()
                .name("halvik-host".into())
                .spawn(move || shared.serve())
            {
                Ok(_) => state.threads += 1,
                Err(_) if state.threads > 0 => {}
                Err(cause) => {
                    return Err(error!(ResourceExhausted, "can't start a host thread: {cause}"));
                }
            }
        }
        state.jobs.push_back(job);
        self.0.wake.notify_one();
        Ok(())
    }
}

impl Shared {
    fn serve(&self) {
        worklist::mark_host_thread();
        let mut state = self.state.lock();
        loop {
            if let Some(job) = state.jobs.pop_front() {
                state.busy += 1;
                MutexGuard::unlocked(&mut state, job);
                state.busy -= 1;
            } else if state.closed
                || self.wake.wait_for(&mut state, IDLE_LIFE).timed_out() && state.jobs.is_empty()
            {
                state.threads -= 1;
                return;
            }
        }
    }
}

impl Drop for HostThreads {
    fn drop(&mut self) {
        self.0.state.lock().closed = true;
        self.0.wake.notify_all();
    }
}
