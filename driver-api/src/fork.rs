//! Notices `fork`, after which the child has its parent's memory but none of its other threads.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// A number that differs in a child made after [`watch`] was called. It needs no system call.
#[inline]
pub fn generation() -> u32 {
    FORKS.load(Relaxed)
}

/// Starts to count forks, and gives the present [`generation`].
pub fn watch() -> u32 {
    #[cfg(unix)]
    {
        type Handler = Option<extern "C" fn()>;
        unsafe extern "C" {
            fn pthread_atfork(before: Handler, parent: Handler, child: Handler) -> std::ffi::c_int;
        }
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Relaxed);
        }
        static WATCHING: std::sync::Once = std::sync::Once::new();
        WATCHING.call_once(|| {
            // SAFETY: the handler only touches an atomic, and plugins are never unloaded.
            unsafe { pthread_atfork(None, None, Some(in_child)) };
        });
    }
    generation()
}
