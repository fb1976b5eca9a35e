//! The thread pool of `local-task`.
//!
//! Work that is known to be tiny runs inside `submit`. The rest becomes a [`job`] on the
//! [`board`], where threads in [`seats`] find it and [`runner`] has them take its tiles from
//! [`lanes`]. What counts as tiny, and how finely work is cut, comes from measured [`costs`].

mod board;
mod costs;
mod job;
mod lanes;
mod runner;
mod seats;

use std::sync::{Arc, OnceLock};

use halvik_base::fork;
use halvik_driver_api::{Host, Submission, Wait};

use crate::device::CpuDevice;
use crate::plan::Plan;
use board::Board;

/// Tasks up to this many nanoseconds run inside `submit`: about the cost of waking a thread.
const TINY: u64 = 10_000;

pub(crate) struct Pool {
    board: Arc<Board>,
    /// The [`fork::generation`] that the threads belong to.
    generation: u32,
    /// The pool that stands in for this one in a forked child.
    successor: OnceLock<Box<Pool>>,
}

impl Pool {
    /// Starts no thread. `crowded` says that there are fewer cores than `threads`.
    pub(crate) fn new(threads: usize, crowded: bool, host: Host) -> Self {
        let board = Arc::new(Board::new(threads, crowded, host));
        Self { board, generation: fork::watch(), successor: OnceLock::new() }
    }

    /// The board whose threads are in this process.
    fn board(&self) -> &Arc<Board> {
        let board = &self.board;
        if self.generation == fork::generation() {
            return board;
        }
        let new = || Box::new(Self::new(board.seats.count(), board.crowded, board.host.clone()));
        self.successor.get_or_init(new).board()
    }

    pub(crate) fn submit(&self, submission: Submission<CpuDevice>) {
        let plan = Plan::new(&submission);
        // SAFETY: the submission is held open here, and none of it has run.
        match unsafe { job::run_tiny(&plan, 0, TINY) } {
            // SAFETY: the tasks before `next` have just run.
            Ok(next) if next < plan.len() => unsafe { self.board().post(plan, next, submission) },
            result => {
                plan.report_times(&submission);
                plan.recycle();
                submission.complete(result.map(drop));
            }
        }
    }

    /// Runs the pool's work on this thread until the wait is over or there is none for it.
    pub(crate) fn help(&self, wait: &Wait<'_>) {
        runner::help(self.board(), wait);
    }

    pub(crate) fn trim(&self) {
        self.board().trim();
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if self.generation == fork::generation() {
            self.board.seats.close();
        } else {
            // Its threads can't be joined, and its locks may be held for ever.
            std::mem::forget(self.board.clone());
        }
    }
}
