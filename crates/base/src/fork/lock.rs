//! Locks that a forked child can always take.

use core::sync::atomic::{AtomicU32, Ordering};
use std::cell::UnsafeCell;
use std::panic::RefUnwindSafe;
use std::sync::{self, MutexGuard, PoisonError, TryLockError};

use super::{generation, watch};

/// A lock whose value a forked child inherits, unless a thread held it at the fork. That value may
/// be half changed, so it is leaked, and the child gets the default.
pub type Mutex<T> = Lock<T, true>;

/// A lock whose value speaks of this process's threads. A forked child leaks it, and gets the
/// default.
pub type PerProcess<T> = Lock<T, false>;

/// In [`Lock::generation`]: a thread of that generation is taking the lock over.
const ADOPTING: u32 = 1 << 31;

/// A panic doesn't poison it.
pub struct Lock<T: Default, const IS_INHERITED: bool> {
    inner: UnsafeCell<sync::Mutex<T>>,
    /// The [`generation`] whose threads may use `inner`.
    generation: AtomicU32,
}

// SAFETY: `inner` is only replaced before any thread of the process has borrowed it.
unsafe impl<T: Default + Send, const IS_INHERITED: bool> Sync for Lock<T, IS_INHERITED> {}

impl<T: Default, const IS_INHERITED: bool> RefUnwindSafe for Lock<T, IS_INHERITED> {}

impl<T: Default, const IS_INHERITED: bool> Lock<T, IS_INHERITED> {
    /// One that isn't held.
    pub fn new(value: T) -> Self {
        Self { inner: UnsafeCell::new(sync::Mutex::new(value)), generation: watch().into() }
    }

    /// Waits for the lock. The caller must not fork while it holds it.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        if self.generation.load(Ordering::Acquire) != generation() {
            self.adopt();
        }
        // SAFETY: it is not replaced again in this process.
        unsafe { &*self.inner.get() }.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[cold]
    fn adopt(&self) {
        let now = generation();
        let claim = |seen| (seen & !ADOPTING != now).then_some(now | ADOPTING);
        let Ok(seen) = self.generation.fetch_update(Ordering::Acquire, Ordering::Acquire, claim)
        else {
            while self.generation.load(Ordering::Acquire) != now {
                std::thread::yield_now();
            }
            return;
        };
        // SAFETY: the threads that borrowed it are gone, and those of this process are kept out.
        let inner = unsafe { &mut *self.inner.get() };
        let is_held = || matches!(inner.try_lock(), Err(TryLockError::WouldBlock));
        if !IS_INHERITED || seen & ADOPTING != 0 || is_held() {
            std::mem::forget(std::mem::take(inner));
        }
        self.generation.store(now, Ordering::Release);
    }
}

impl<T: Default, const IS_INHERITED: bool> Default for Lock<T, IS_INHERITED> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: Default, const IS_INHERITED: bool> Drop for Lock<T, IS_INHERITED> {
    fn drop(&mut self) {
        if *self.generation.get_mut() != generation() {
            self.adopt();
        }
    }
}
