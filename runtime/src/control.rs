//! Stops a call early, wherever it is: waiting for its turn or its arguments, running bytecode, or
//! waiting for a device.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use halvik_base::{Result, ensure};
use halvik_hal::{Fence, Timeout};
use halvik_vm as vm;
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

/// How long a wait goes without looking whether its call was cancelled.
pub(crate) const SLICE: Duration = Duration::from_millis(50);

/// Asked now and then, on a call's own thread, whether the call may go on. Once it has said no, it
/// must keep saying so until the call has ended.
pub type Poll = fn() -> Result<()>;

/// Cancels the [calls](crate::Call::canceller) that it was given to, from any thread. Clones are
/// the same canceller.
#[derive(Clone, Default)]
pub struct Canceller(Arc<Shared>);

#[derive(Default)]
struct Shared {
    cancelled: AtomicBool,
    /// The programs that are running under it, each with its context's address.
    running: Mutex<SmallVec<[(usize, vm::Canceller); 1]>>,
}

impl Canceller {
    /// One that hasn't cancelled anything yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes its running and later calls fail with [`Cancelled`](crate::Code::Cancelled). It
    /// doesn't wait for them.
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Ordering::Relaxed);
        self.0.running.lock().iter().for_each(|(_, program)| program.cancel());
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Ordering::Relaxed)
    }
}

impl fmt::Debug for Canceller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Canceller").field("cancelled", &self.is_cancelled()).finish()
    }
}

/// The reasons that one call may have to stop. With none, nothing here reads the clock.
#[derive(Default)]
pub(crate) struct Control {
    pub(crate) deadline: Option<Instant>,
    pub(crate) cancellers: SmallVec<[Canceller; 2]>,
    pub(crate) poll: Option<Poll>,
}

impl Control {
    pub(crate) fn check(&self) -> Result<()> {
        let cancelled = self.cancellers.iter().any(Canceller::is_cancelled);
        ensure!(!cancelled, Cancelled, "the call was cancelled");
        let in_time = self.deadline.is_none_or(|deadline| Instant::now() < deadline);
        ensure!(in_time, DeadlineExceeded, "the call ran past its deadline");
        self.poll.map_or(Ok(()), |poll| poll())
    }

    pub(crate) fn wait(&self, fence: &Fence) -> Result<()> {
        while !fence.is_reached()? {
            // The loop's own test tells a failure from the end of a slice.
            let _ = fence.wait(self.next_look()?.map_or(Timeout::Never, Timeout::At));
        }
        Ok(())
    }

    /// Waits for what an interrupted call has left running, but not for work that is blocked, as
    /// that may never end. A failure of it belongs to the call that is over.
    pub(crate) fn outlast(&self, abandoned: &mut Fence) -> Result<()> {
        while abandoned.is_under_way() {
            let until = self.next_look()?.into_iter().fold(Instant::now() + SLICE, Instant::min);
            let _ = abandoned.wait(until);
        }
        *abandoned = Fence::new();
        Ok(())
    }

    pub(crate) fn lock<'a, T>(&self, mutex: &'a Mutex<T>) -> Result<MutexGuard<'a, T>> {
        if self.is_unlimited()
            && let Some(guard) = mutex.try_lock()
        {
            return Ok(guard);
        }
        loop {
            let Some(until) = self.next_look()? else { return Ok(mutex.lock()) };
            if let Some(guard) = mutex.try_lock_until(until) {
                return Ok(guard);
            }
        }
    }

    /// Has `context` stop for the same reasons while `work` runs.
    pub(crate) fn apply<T>(
        &self,
        context: &mut vm::Context,
        work: impl FnOnce(&mut vm::Context) -> Result<T>,
    ) -> Result<T> {
        context.set_poll(self.poll);
        if self.is_unlimited() {
            return work(context);
        }
        context.set_deadline(self.deadline);
        let applied = Applied { control: self, context };
        for canceller in &self.cancellers {
            canceller.0.running.lock().push((applied.address(), applied.context.canceller()));
        }
        // Only now can no request slip past both this check and the program's.
        self.check()?;
        work(applied.context)
    }

    fn is_unlimited(&self) -> bool {
        self.deadline.is_none() && self.cancellers.is_empty()
    }

    /// When a wait must next wake up, unless the call is to stop now.
    fn next_look(&self) -> Result<Option<Instant>> {
        self.check()?;
        let looks = !self.cancellers.is_empty() || self.poll.is_some();
        let slice = looks.then(|| Instant::now() + SLICE);
        Ok([self.deadline, slice].into_iter().flatten().min())
    }
}

/// Leaves the context as the next call expects it, even after a native function's panic.
struct Applied<'a> {
    control: &'a Control,
    context: &'a mut vm::Context,
}

impl Applied<'_> {
    fn address(&self) -> usize {
        std::ptr::from_ref(self.context).addr()
    }
}

impl Drop for Applied<'_> {
    fn drop(&mut self) {
        for canceller in &self.control.cancellers {
            canceller.0.running.lock().retain(|(address, _)| *address != self.address());
        }
        self.context.canceller().reset();
        self.context.set_deadline(None);
    }
}
