//! This process as a rank of a job: waiting on its mailbox, and leaving the job.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use halvik_base::{Result, ensure, error, fork};

use crate::mailbox::Mailbox;

/// A wait polls without a pause for this long after anything has happened, as MPI's own do for ever.
const SPINNING: Duration = Duration::from_millis(20);
/// The pause between polls after that, and between those for a transfer that nothing waits for.
const NAP: Duration = Duration::from_micros(200);
/// How often an idle rank looks for payloads to discard, whose senders may be waiting.
const IDLE_NAP: Duration = Duration::from_millis(20);

/// A job that this process has joined.
pub struct Job {
    rank: u32,
    count: u32,
    mailbox: Mutex<Mailbox>,
    /// The thread that polls while no other does.
    progress: Thread,
    waiters: AtomicUsize,
    is_stopped: AtomicBool,
    generation: u32,
}

impl Job {
    /// The calling thread must go on to [`make_progress`](Self::make_progress).
    pub(crate) fn new(mailbox: Mailbox, rank: u32, count: u32) -> Self {
        Self {
            rank,
            count,
            mailbox: Mutex::new(mailbox),
            progress: thread::current(),
            waiters: AtomicUsize::new(0),
            is_stopped: AtomicBool::new(false),
            generation: fork::watch(),
        }
    }

    /// This process's number in `MPI_COMM_WORLD`.
    pub fn rank(&self) -> u32 {
        self.rank
    }

    /// The size of `MPI_COMM_WORLD`.
    pub fn count(&self) -> u32 {
        self.count
    }

    pub(crate) fn check_not_forked(&self) -> Result<()> {
        ensure!(
            self.generation == fork::generation(),
            FailedPrecondition,
            "this process is a fork of rank {}, and only the rank itself can use MPI",
            self.rank
        );
        Ok(())
    }

    pub(crate) fn with_mailbox<T>(
        &self,
        work: impl FnOnce(&mut Mailbox) -> Result<T>,
    ) -> Result<T> {
        self.check_not_forked()?;
        let mut mailbox = self.mailbox.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = work(&mut mailbox);
        let finished = std::mem::take(&mut mailbox.finished);
        drop((mailbox, finished));
        outcome
    }

    /// Polls until `ready` gives something.
    pub(crate) fn wait<T>(
        &self,
        mut ready: impl FnMut(&mut Mailbox) -> Result<Option<T>>,
    ) -> Result<T> {
        let (mut seen, mut since) = (0, Instant::now());
        self.waiters.fetch_add(1, SeqCst);
        let outcome = loop {
            let polled = self.with_mailbox(|mailbox| {
                mailbox.poll()?;
                Ok((ready(mailbox)?, mailbox.events))
            });
            match polled {
                Err(error) => break Err(error),
                Ok((Some(found), _)) => break Ok(found),
                Ok((None, events)) if events != seen => (seen, since) = (events, Instant::now()),
                // The rank that this one waits for may need the core.
                Ok(_) if since.elapsed() < SPINNING => thread::yield_now(),
                Ok(_) => thread::sleep(NAP),
            }
        };
        self.waiters.fetch_sub(1, SeqCst);
        outcome
    }

    /// Says that there is a transfer that no thread will wait for.
    pub(crate) fn wake(&self) {
        self.progress.unpark();
    }

    /// Moves transfers on while no thread waits, until it is [stopped](Self::stop).
    pub(crate) fn make_progress(&self) {
        while !self.is_stopped.load(SeqCst) {
            let poll = |mailbox: &mut Mailbox| {
                let before = mailbox.events;
                mailbox.poll()?;
                Ok(match mailbox.has_pending() {
                    true if mailbox.events != before => Duration::ZERO,
                    true => NAP,
                    false => IDLE_NAP,
                })
            };
            // The mailbox keeps an error for whoever uses it next.
            let nap = (self.waiters.load(SeqCst) == 0).then(|| self.with_mailbox(poll).ok());
            thread::park_timeout(nap.flatten().unwrap_or(IDLE_NAP));
        }
    }

    pub(crate) fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
        self.wake();
    }

    /// Fails the other ranks' waits for this one, and waits until they have all left too, but no
    /// longer than `patience`. After that the job makes no call of MPI.
    pub(crate) fn leave(&self, patience: Duration) -> Result<()> {
        let began = Instant::now();
        let left = self.with_mailbox(Mailbox::leave_job).and_then(|()| {
            self.wait(|mailbox| {
                ensure!(began.elapsed() < patience, DeadlineExceeded, "other ranks are running");
                Ok(mailbox.is_drained().then_some(()))
            })
        });
        self.with_mailbox(|mailbox| {
            mailbox.close(error!(FailedPrecondition, "MPI has been finalised"));
            left
        })
    }
}
