//! The thread pool of `local-task`.
//!
//! Work that is known to be tiny runs inside `submit`. The rest becomes a [`job`] of the
//! [`scheduler`], which wakes at most as many threads as there are [`slots`]. Each is a [`runner`]
//! that takes the job's tiles from [`lanes`]. What counts as tiny, and how finely work is cut,
//! comes from measured [`costs`].

mod costs;
mod job;
mod lanes;
mod runner;
mod scheduler;
mod slots;

use std::sync::{Arc, OnceLock};

use halvik_base::fork;
use halvik_driver_api::{Host, Submission, Wait};

use crate::plan::{CpuTypes, Plan};
use scheduler::Scheduler;

/// Tasks up to this many nanoseconds run inside `submit`: about the cost of waking a thread.
const TINY: u64 = 10_000;

pub(crate) struct Pool<D: CpuTypes> {
    scheduler: Arc<Scheduler<D>>,
    /// The [`fork::generation`] that the threads belong to.
    generation: u32,
    /// The pool that stands in for this one in a forked child.
    successor: OnceLock<Box<Self>>,
}

impl<D: CpuTypes> Pool<D> {
    /// Starts no thread. `crowded` says that there are fewer cores than `threads`.
    pub(crate) fn new(threads: usize, crowded: bool, host: Host) -> Self {
        let scheduler = Arc::new(Scheduler::new(threads, crowded, host));
        Self { scheduler, generation: fork::watch(), successor: OnceLock::new() }
    }

    /// The scheduler whose threads are in this process.
    fn scheduler(&self) -> &Arc<Scheduler<D>> {
        let scheduler = &self.scheduler;
        if self.generation == fork::generation() {
            return scheduler;
        }
        let new = || {
            Box::new(Self::new(scheduler.slots.count(), scheduler.crowded, scheduler.host.clone()))
        };
        self.successor.get_or_init(new).scheduler()
    }

    pub(crate) fn submit(&self, submission: Submission<D>) {
        let plan = Plan::new(&submission);
        // SAFETY: the submission is held open here, and none of it has run.
        match unsafe { job::run_tiny(&plan, 0, TINY) } {
            // SAFETY: the tasks before `next` have just run.
            Ok(next) if next < plan.len() => unsafe {
                self.scheduler().post(plan, next, submission)
            },
            result => {
                plan.report_times(&submission);
                plan.recycle();
                submission.complete(result.map(drop));
            }
        }
    }

    /// Runs the pool's work on this thread until the wait is over or there is none for it.
    pub(crate) fn help(&self, wait: &Wait<'_>) {
        runner::help(self.scheduler(), wait);
    }

    pub(crate) fn trim(&self) {
        self.scheduler().trim();
    }
}

impl<D: CpuTypes> Drop for Pool<D> {
    fn drop(&mut self) {
        if self.generation == fork::generation() {
            self.scheduler.slots.close();
        } else {
            // Its threads can't be joined, and its locks may be held for ever.
            std::mem::forget(self.scheduler.clone());
        }
    }
}
