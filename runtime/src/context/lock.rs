//! The lock that lets one call at a time run in a context, since all calls share its globals.

use std::sync::atomic::{AtomicU32, Ordering, fence};

use halvik_base::{Result, ensure, fork};
use halvik_hal::Fence;
use halvik_vm as vm;
use parking_lot::{Mutex, MutexGuard};

use super::baseline::Baseline;
use crate::control::Control;

/// What only the running call may touch.
#[derive(Default)]
pub(crate) struct CallState {
    /// The globals before any call, if the context may be sent. It is dropped before them.
    pub(super) baseline: Option<Baseline>,
    pub(crate) vm: vm::Context,
    /// The end of the work that an interrupted call left running, which may still write globals.
    pub(crate) abandoned: Fence,
    /// Empty between calls, and kept for its allocation.
    pub(crate) results: Vec<vm::Value>,
}

pub(crate) struct ContextLock {
    state: Mutex<CallState>,
    /// The [`fork::generation`] whose threads take the lock.
    generation: AtomicU32,
}

impl Default for ContextLock {
    fn default() -> Self {
        Self { state: Mutex::default(), generation: fork::watch().into() }
    }
}

impl ContextLock {
    /// Waits for the lock, unless it is held by a thread that a fork has left behind.
    pub(crate) fn acquire(&self, control: &Control) -> Result<MutexGuard<'_, CallState>> {
        let now = fork::generation();
        if self.generation.load(Ordering::Acquire) != now {
            self.inherit(now)?;
        }
        control.lock(&self.state)
    }

    #[cold]
    fn inherit(&self, now: u32) -> Result<()> {
        // A thread of this process sets the generation before it locks, so this looks in the
        // opposite order.
        let is_held = self.state.is_locked();
        fence(Ordering::SeqCst);
        ensure!(
            !is_held || self.generation.load(Ordering::Relaxed) == now,
            FailedPrecondition,
            "the context was in a call when the process forked; make a new one"
        );
        self.generation.store(now, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        Ok(())
    }
}
