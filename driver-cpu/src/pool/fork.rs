//! Notices `fork`, after which the child has a pool's memory but none of its threads.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// A number that differs in a child made after [`watch`] was called. It needs no system call.
pub(super) fn generation() -> u32 {
    FORKS.load(Relaxed)
}

pub(super) fn watch() {
    #[cfg(unix)]
    {
        static WATCHING: std::sync::Once = std::sync::Once::new();
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Relaxed);
        }
        WATCHING.call_once(|| {
            // SAFETY: the handler only touches an atomic, and plugins are never unloaded.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        });
    }
}
