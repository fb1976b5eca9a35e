//! A static that a forked child makes anew, since its parent's may be locked for good.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{process, ptr};

/// A locked value for each process. It is for statics, as no value is ever dropped.
pub struct PerProcess<T>(AtomicPtr<(u32, Mutex<T>)>);

impl<T: Default + Send + 'static> PerProcess<T> {
    /// Makes no value yet.
    #[expect(clippy::new_without_default, reason = "only statics hold one")]
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    /// Locks this process's value, which starts as the default.
    pub fn lock(&self) -> MutexGuard<'static, T> {
        loop {
            let current = self.0.load(Ordering::Acquire);
            // SAFETY: it is null or a leaked box, which is only ever shared.
            match unsafe { current.as_ref() } {
                Some((owner, value)) if *owner == process::id() => {
                    return value.lock().unwrap_or_else(PoisonError::into_inner);
                }
                _ => {
                    let new = Box::into_raw(Box::new((process::id(), Mutex::default())));
                    // A thread that loses this race leaks one empty value.
                    let _ =
                        self.0.compare_exchange(current, new, Ordering::AcqRel, Ordering::Acquire);
                }
            }
        }
    }
}
