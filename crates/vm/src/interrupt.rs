//! Stops a call from outside: on request, or at a deadline.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::time::Instant;

use halvik_base::{Result, ensure};

/// Stops a [`Context`](crate::Context)'s calls from another thread, or from a signal handler.
#[derive(Clone, Debug)]
pub struct Canceller(Arc<AtomicBool>);

impl Canceller {
    /// Makes the running call fail with `CANCELLED` at its next loop, call, or operation on a whole
    /// buffer or list. If none gets that far, the next call fails instead. Calls after that run as
    /// usual.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Withdraws a request that no call has met yet.
    pub fn reset(&self) {
        self.0.store(false, Ordering::Relaxed);
    }
}

/// The reasons a context may have to stop.
#[derive(Default)]
pub(crate) struct Interrupts {
    cancelled: Arc<AtomicBool>,
    pub deadline: Option<Instant>,
    pub poll: Option<fn() -> Result<()>>,
    /// The host is polled each time that this wraps around.
    checks: AtomicU8,
}

impl Interrupts {
    pub fn canceller(&self) -> Canceller {
        Canceller(self.cancelled.clone())
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        let checks = self.checks.load(Ordering::Relaxed).wrapping_add(1);
        self.checks.store(checks, Ordering::Relaxed);
        if checks == 0 || self.cancelled.load(Ordering::Relaxed) || self.deadline.is_some() {
            return self.check_closely();
        }
        Ok(())
    }

    #[cold]
    pub fn check_closely(&self) -> Result<()> {
        self.poll.map_or(Ok(()), |poll| poll())?;
        let cancelled =
            self.cancelled.load(Ordering::Relaxed) && self.cancelled.swap(false, Ordering::Relaxed);
        ensure!(!cancelled, Cancelled, "the call was cancelled");
        let in_time = self.deadline.is_none_or(|deadline| Instant::now() < deadline);
        ensure!(in_time, DeadlineExceeded, "the call ran past its deadline");
        Ok(())
    }
}
