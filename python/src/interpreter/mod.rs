//! Living inside the interpreter: its lock, its signals, its memory and its end.

#[allow(unsafe_code)]
mod bytes;
#[allow(unsafe_code)]
mod calls;
mod lock;
#[allow(unsafe_code)]
mod owner;
mod signals;

pub use bytes::{Borrowed, Memory, memoryview};
pub use calls::call_python;
pub use lock::Lock;
pub use owner::{Held, Owner, at_exit};
pub use signals::{blocking, poller, set_main_thread, wait};
