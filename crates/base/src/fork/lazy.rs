//! A static value that is made at its first use, with no lock that a fork could leave held.

use core::sync::atomic::{AtomicPtr, Ordering};
use std::marker::PhantomData;
use std::ops::Deref;

/// Like [`LazyLock`](std::sync::LazyLock), for a `static`: the value is never dropped. Threads that
/// race each make one, and all use the first.
pub struct Lazy<T> {
    value: AtomicPtr<T>,
    make: fn() -> T,
    shares: PhantomData<T>,
}

impl<T> Lazy<T> {
    /// One whose value `make` gives.
    pub const fn new(make: fn() -> T) -> Self {
        Self { value: AtomicPtr::new(std::ptr::null_mut()), make, shares: PhantomData }
    }

    #[cold]
    fn make(&self) -> *mut T {
        let (none, new) = (std::ptr::null_mut(), Box::into_raw(Box::new((self.make)())));
        match self.value.compare_exchange(none, new, Ordering::AcqRel, Ordering::Acquire) {
            Ok(_) => new,
            Err(first) => {
                // SAFETY: it came from a box just now, and nothing else has seen it.
                drop(unsafe { Box::from_raw(new) });
                first
            }
        }
    }
}

impl<T> Deref for Lazy<T> {
    type Target = T;

    fn deref(&self) -> &T {
        let value = self.value.load(Ordering::Acquire);
        // SAFETY: once it is set it points at a box that is never changed or freed.
        unsafe { &*if value.is_null() { self.make() } else { value } }
    }
}
