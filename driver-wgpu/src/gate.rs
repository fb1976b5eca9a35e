//! Makes threads take turns on OpenGL.
//!
//! All its devices share one context, and wgpu panics when it has waited six seconds for that, as
//! it would behind one long kernel. Where that context is [our own](crate::native::OwnContext), a
//! turn also makes it current.

use std::cell::Cell;
use std::time::Instant;

use parking_lot::{ReentrantMutex, ReentrantMutexGuard};

use crate::adapters::Api;
use crate::native::OwnContext;

/// Holds the context that a turn has made current.
static TURNS: ReentrantMutex<Current> = ReentrantMutex::new(Cell::new(None));
type Current = Cell<Option<&'static OwnContext>>;

/// What every call to wgpu passes through.
#[derive(Clone, Copy)]
pub(crate) struct Gate {
    is_gl: bool,
    context: Option<&'static OwnContext>,
}

/// Turns nest.
pub(crate) struct Turn {
    lock: Option<ReentrantMutexGuard<'static, Current>>,
    made_current: bool,
}

impl Gate {
    pub(crate) fn new(api: Api, context: Option<&'static OwnContext>) -> Self {
        Self { is_gl: api == Api::Gl, context }
    }

    pub(crate) fn enter(self) -> Turn {
        self.turn(self.is_gl.then(|| TURNS.lock()))
    }

    /// `None` if another thread's turn lasts past the deadline.
    pub(crate) fn enter_until(self, deadline: Instant) -> Option<Turn> {
        let lock = if self.is_gl { Some(TURNS.try_lock_until(deadline)?) } else { None };
        Some(self.turn(lock))
    }

    /// Whether calls have been made with no context, and so have done nothing.
    pub(crate) fn has_failed(self) -> bool {
        self.context.is_some_and(OwnContext::has_failed)
    }

    fn turn(self, lock: Option<ReentrantMutexGuard<'static, Current>>) -> Turn {
        let mut made_current = false;
        if let (Some(current), Some(context)) = (&lock, self.context)
            && current.get().is_none()
        {
            current.set(Some(context));
            made_current = true;
            context.enter();
        }
        Turn { lock, made_current }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let current = self.lock.as_ref().filter(|_| self.made_current);
        if let Some(context) = current.and_then(|current| current.take()) {
            context.leave();
        }
    }
}
