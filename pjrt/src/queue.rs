//! A thread that makes one device's calls in order, while JAX goes on.

use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};

use halvik_base::{Result, error, fork};

/// JAX is held up when it is this far ahead, so that the arguments in hand stay few.
const MOST_WAITING: usize = 32;

/// It must not panic.
pub(crate) type Job = Box<dyn FnOnce() + Send>;

pub(crate) struct Queue {
    jobs: SyncSender<Job>,
    thread: JoinHandle<()>,
}

impl Queue {
    pub(crate) fn start() -> Result<Self> {
        let (jobs, waiting) = mpsc::sync_channel::<Job>(MOST_WAITING);
        let body = fork::thread_body(move || waiting.into_iter().for_each(|job| job()));
        let thread = thread::Builder::new().name("halvik-pjrt".into()).spawn(body)?;
        Ok(Self { jobs, thread })
    }

    pub(crate) fn push(&self, job: Job) -> Result<()> {
        self.jobs.send(job).map_err(|_| error!(Internal, "the device's thread has ended"))
    }

    /// Waits for the jobs that it has.
    pub(crate) fn finish(self) {
        drop(self.jobs);
        let _ = self.thread.join();
    }
}
