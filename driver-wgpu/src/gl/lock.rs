//! The lock on OpenGL's context.
//!
//! All OpenGL devices share one context, and wgpu panics when it has waited six seconds for that,
//! as it would behind one long kernel. So threads wait here instead.

use std::cell::Cell;
use std::time::Instant;

use parking_lot::{ReentrantMutex, ReentrantMutexGuard};

/// Says whether the thread that holds it has made a context current.
static LOCK: ReentrantMutex<Cell<bool>> = ReentrantMutex::new(Cell::new(false));
type Held = ReentrantMutexGuard<'static, Cell<bool>>;

/// A context that wgpu didn't create, and so doesn't make current.
pub(crate) trait Context: Sync {
    fn make_current(&self);
    fn release(&self);
    /// Whether a thread went without it, so that its calls did nothing.
    fn has_failed(&self) -> bool;
}

/// Held around every call to wgpu. It is reentrant, and does nothing on another API.
#[derive(Clone, Copy)]
pub(crate) struct ContextLock {
    is_gl: bool,
    context: Option<&'static dyn Context>,
}

/// Holds the lock, and the context if this guard made it current.
pub(crate) struct ContextGuard(Option<Held>, Option<&'static dyn Context>);

impl ContextLock {
    pub(crate) fn new(is_gl: bool, context: Option<&'static dyn Context>) -> Self {
        Self { is_gl, context }
    }

    pub(crate) fn lock(self) -> ContextGuard {
        self.guard(self.is_gl.then(|| LOCK.lock()))
    }

    pub(crate) fn try_lock_until(self, deadline: Instant) -> Option<ContextGuard> {
        Some(self.guard(if self.is_gl { Some(LOCK.try_lock_until(deadline)?) } else { None }))
    }

    pub(crate) fn has_failed(self) -> bool {
        self.context.is_some_and(Context::has_failed)
    }

    fn guard(self, held: Option<Held>) -> ContextGuard {
        let outermost = self.context.filter(|_| held.as_ref().is_some_and(|it| !it.replace(true)));
        ContextGuard(held, outermost.inspect(|context| context.make_current()))
    }
}

impl Drop for ContextGuard {
    fn drop(&mut self) {
        if let Self(Some(is_current), Some(context)) = self {
            is_current.set(false);
            context.release();
        }
    }
}
