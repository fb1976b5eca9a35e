//! Lets running work finish when the process exits with a device open.
//!
//! `exit` runs the destructors of the GPU's driver while other threads go on, and a thread that is
//! inside that driver then crashes. Handlers run last first, so ours stops every queue before most
//! of those. A software adapter registers more as it compiles; to come before them too, the main
//! thread drains the queues as its thread-local values are dropped, which `exit` does first of all.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::queue::Queue;

/// A kernel that never ends must not keep the process from ending.
const PATIENCE: Duration = Duration::from_secs(10);

static QUEUES: Mutex<Vec<Weak<Queue>>> = Mutex::new(Vec::new());
static EXITING: AtomicBool = AtomicBool::new(false);

/// Whether the GPU's driver may no longer be called.
pub(crate) fn has_begun() -> bool {
    EXITING.load(Ordering::Relaxed)
}

struct DrainOnExit;

impl Drop for DrainOnExit {
    fn drop(&mut self) {
        let deadline = Instant::now() + PATIENCE;
        let queues = QUEUES.try_lock_until(deadline).map(|queues| queues.clone());
        for queue in queues.iter().flatten().filter_map(Weak::upgrade) {
            queue.drain(deadline);
        }
    }
}

/// Has the calling thread drain the queues when it ends, if it is the main thread.
pub(crate) fn arm() {
    thread_local!(static GUARD: Option<DrainOnExit> = is_main_thread().then(|| DrainOnExit));
    let _ = GUARD.try_with(|_| ());
}

fn is_main_thread() -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: it only reads the thread's id.
    return unsafe { libc::syscall(libc::SYS_gettid) } == std::process::id() as libc::c_long;
    #[cfg(not(target_os = "linux"))]
    return false;
}

pub(crate) fn watch(queue: &Arc<Queue>) {
    arm();
    let mut queues = QUEUES.lock();
    queues.retain(|queue| queue.strong_count() > 0);
    queues.push(Arc::downgrade(queue));
}

/// Puts our handler ahead of the destructors that have been registered so far.
pub(crate) fn go_first() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    spare_children();
    // Windows ends the other threads before it runs a library's destructors.
    #[cfg(unix)]
    // SAFETY: plugins are never unloaded, so the handler stays valid.
    unsafe {
        libc::atexit(settle);
    }
}

/// Has a forked child end without the exit handlers that have been registered so far. Mesa's joins
/// threads that only this process has, and crashes once the child has reused their stacks.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn spare_children() {
    use std::ffi::{c_int, c_void};
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn end_if_forked(status: c_int, parent: *mut c_void) {
        if parent.addr() != std::process::id() as usize {
            // SAFETY: the process is exiting, and this is how `exit` itself ends.
            unsafe {
                libc::fflush(std::ptr::null_mut());
                libc::_exit(status);
            }
        }
    }
    // SAFETY: plugins are never unloaded, so the handler stays valid.
    unsafe {
        on_exit(end_if_forked, std::ptr::without_provenance_mut(std::process::id() as usize))
    };
}

#[cfg_attr(not(unix), expect(dead_code))]
extern "C" fn settle() {
    let deadline = Instant::now() + PATIENCE;
    let queues = QUEUES.try_lock_until(deadline).map(|mut queues| std::mem::take(&mut *queues));
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        for queue in queues.iter().flatten().filter_map(Weak::upgrade) {
            queue.settle(deadline);
        }
    }));
    EXITING.store(true, Ordering::Relaxed);
}
