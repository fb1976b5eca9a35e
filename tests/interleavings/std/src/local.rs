//! Values that are local to a thread of the model.

use std::cell::{Cell, RefCell};
use std::ops::Deref;

#[macro_export]
macro_rules! thread_local {
    ($($(#[$attribute:meta])* static $name:ident: $type:ty = $value:expr;)*) => {$(
        $(#[$attribute])*
        static $name: $crate::thread::LocalKey<$type> = $crate::thread::LocalKey::new(|| $value);
    )*};
}

/// Shuttle's key, with the standard library's short cuts for cells.
pub struct LocalKey<T: 'static>(shuttle::thread::LocalKey<T>);

impl<T> LocalKey<T> {
    pub const fn new(init: fn() -> T) -> Self {
        Self(shuttle::thread::LocalKey { init, _p: std::marker::PhantomData })
    }
}

impl<T> Deref for LocalKey<T> {
    type Target = shuttle::thread::LocalKey<T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T: Copy> LocalKey<Cell<T>> {
    pub fn get(&'static self) -> T {
        self.with(Cell::get)
    }

    pub fn set(&'static self, value: T) {
        self.replace(value);
    }

    pub fn replace(&'static self, value: T) -> T {
        self.with(|cell| cell.replace(value))
    }
}

impl<T: Default> LocalKey<RefCell<T>> {
    pub fn take(&'static self) -> T {
        self.with(RefCell::take)
    }

    pub fn with_borrow_mut<R>(&'static self, action: impl FnOnce(&mut T) -> R) -> R {
        self.with(|cell| action(&mut cell.borrow_mut()))
    }
}
