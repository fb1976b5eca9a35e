//! Locks and atomics, before each use of which another thread may run.

pub use std::sync::*;

pub use shuttle::sync::{Condvar, Mutex, MutexGuard, RwLock};

use crate::model::switch;

pub struct OnceLock<T>(std::sync::OnceLock<T>);

impl<T> Default for OnceLock<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> OnceLock<T> {
    pub const fn new() -> Self {
        Self(std::sync::OnceLock::new())
    }

    pub fn get(&self) -> Option<&T> {
        switch();
        self.0.get()
    }

    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        switch();
        self.0.get_or_init(make)
    }

    pub fn take(&mut self) -> Option<T> {
        self.0.take()
    }
}

/// Unlike shuttle's own, these have the real layout, so they can cross the C table.
pub mod atomic {
    pub use std::sync::atomic::Ordering;

    use super::switch;

    macro_rules! switching {
        ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
            pub fn $name(&self, $($argument: $type),*) -> $result {
                switch();
                self.0.$name($($argument),*)
            }
        )*};
    }

    macro_rules! atomics {
        ($($atomic:ident: $type:ty => $($update:ident)*;)*) => {$(
            #[derive(Debug, Default)]
            #[repr(transparent)]
            pub struct $atomic(std::sync::atomic::$atomic);

            impl $atomic {
                pub const fn new(value: $type) -> Self {
                    Self(std::sync::atomic::$atomic::new(value))
                }

                /// # Safety
                /// As for the standard library's.
                pub unsafe fn from_ptr<'a>(address: *mut $type) -> &'a Self {
                    // SAFETY: the caller's promise, and the layout is the same.
                    unsafe { &*address.cast() }
                }

                pub fn as_ptr(&self) -> *mut $type {
                    self.0.as_ptr()
                }

                pub fn get_mut(&mut self) -> &mut $type {
                    self.0.get_mut()
                }

                switching! {
                    fn load(order: Ordering) -> $type;
                    fn store(value: $type, order: Ordering) -> ();
                    fn swap(value: $type, order: Ordering) -> $type;
                    fn compare_exchange(old: $type, new: $type, won: Ordering, lost: Ordering)
                        -> Result<$type, $type>;
                    fn fetch_update(
                        set: Ordering, fetch: Ordering, change: impl FnMut($type) -> Option<$type>
                    ) -> Result<$type, $type>;
                    $(fn $update(value: $type, order: Ordering) -> $type;)*
                }
            }
        )*};
    }

    atomics! {
        AtomicBool: bool => fetch_or fetch_and;
        AtomicU8: u8 => fetch_add fetch_sub fetch_max fetch_min;
        AtomicU32: u32 => fetch_add fetch_sub fetch_max fetch_min;
        AtomicU64: u64 => fetch_add fetch_sub fetch_max fetch_min;
        AtomicUsize: usize => fetch_add fetch_sub fetch_max fetch_min;
        AtomicIsize: isize => fetch_add fetch_sub fetch_max fetch_min;
    }
}
