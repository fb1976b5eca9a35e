//! The standard library, with threads, atomics and time that the [`model`]'s scheduler controls.
//!
//! A crate that has this as its dependency `std` is model-checked with no change to its source.

pub use std::*;

mod local;
pub mod model;
pub mod sync;
pub mod thread;
pub mod time;

pub mod prelude {
    pub mod rust_2024 {
        pub use std::prelude::rust_2024::*;

        pub use crate::thread_local;
    }
}

pub mod hint {
    pub use std::hint::*;

    pub use crate::model::spin as spin_loop;
}

pub mod panic {
    pub use std::panic::*;

    /// Halvik contains panics, and a check must still fail for one.
    pub fn catch_unwind<T>(action: impl FnOnce() -> T + UnwindSafe) -> std::thread::Result<T> {
        std::panic::catch_unwind(action).inspect_err(|_| crate::model::note_panic())
    }
}
