//! Has the calls into a context take turns, since a program's globals are not theirs alone.

use std::sync::atomic::{AtomicU32, Ordering, fence};

use halvik_base::fork;
use halvik_base::{Result, ensure};
use halvik_hal::Fence;
use halvik_vm as vm;
use parking_lot::{Mutex, MutexGuard};

use crate::control::Control;

/// What only the running call may touch.
#[derive(Default)]
pub(crate) struct Turn {
    pub(crate) vm: vm::Context,
    /// The end of the work that an interrupted call left running, which may still write globals.
    pub(crate) abandoned: Fence,
    /// Empty between calls, and kept for its allocation.
    pub(crate) results: Vec<vm::Value>,
}

pub(crate) struct Turns {
    turn: Mutex<Turn>,
    /// The [`fork::generation`] whose threads take the turn.
    generation: AtomicU32,
}

impl Default for Turns {
    fn default() -> Self {
        Self { turn: Mutex::default(), generation: fork::watch().into() }
    }
}

impl Turns {
    /// Waits for the turn, unless it is held by a thread that a fork has left behind.
    pub(crate) fn take(&self, control: &Control) -> Result<MutexGuard<'_, Turn>> {
        let now = fork::generation();
        if self.generation.load(Ordering::Acquire) != now {
            self.inherit(now)?;
        }
        control.lock(&self.turn)
    }

    #[cold]
    fn inherit(&self, now: u32) -> Result<()> {
        // A thread of this process sets the generation before it locks, so this looks in the
        // opposite order.
        let is_held = self.turn.is_locked();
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
