//! Lets running work finish when the process exits with a device open.
//!
//! `exit` runs the destructors of the GPU's driver while other threads go on, and a thread that is
//! inside that driver then crashes. Handlers run last first, so ours stops every queue before most
//! of those. A software adapter registers more as it compiles; to come before them too, the main
//! thread drains the queues as its thread-local values are dropped, which `exit` does first of all.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod forked_child;

use std::sync::Weak;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A kernel that never ends must not keep the process from ending.
const TIMEOUT: Duration = Duration::from_secs(10);

static QUEUES: Mutex<Vec<Weak<dyn ExitHook>>> = Mutex::new(Vec::new());
static EXITING: AtomicBool = AtomicBool::new(false);

/// What a queue does as the process exits, in this order. Neither waits past the deadline.
pub(crate) trait ExitHook: Send + Sync {
    /// Waits until all submissions have finished.
    fn drain(&self, deadline: Instant);
    /// Waits for what the GPU is running, and refuses all else.
    fn shut_down(&self, deadline: Instant);
}

/// Whether the GPU's driver may no longer be called.
pub(crate) fn has_begun() -> bool {
    EXITING.load(Ordering::Relaxed)
}

struct DrainOnExit;

impl Drop for DrainOnExit {
    fn drop(&mut self) {
        let deadline = Instant::now() + TIMEOUT;
        let queues = QUEUES.try_lock_until(deadline).map(|queues| queues.clone());
        for queue in queues.iter().flatten().filter_map(Weak::upgrade) {
            queue.drain(deadline);
        }
    }
}

/// Has the calling thread drain the queues when it ends, if it is the main thread.
pub(crate) fn watch_main_thread() {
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

pub(crate) fn watch(queue: Weak<dyn ExitHook>) {
    watch_main_thread();
    let mut queues = QUEUES.lock();
    queues.retain(|queue| queue.strong_count() > 0);
    queues.push(queue);
}

/// Puts our handlers ahead of the destructors that have been registered so far.
pub(crate) fn register_handlers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    forked_child::skip_earlier_handlers();
    // Windows ends the other threads before it runs a library's destructors.
    #[cfg(unix)]
    // SAFETY: plugins are never unloaded, so the handler stays valid.
    unsafe {
        libc::atexit(shut_down);
    }
}

#[cfg_attr(not(unix), expect(dead_code))]
extern "C" fn shut_down() {
    let deadline = Instant::now() + TIMEOUT;
    let queues = QUEUES.try_lock_until(deadline).map(|mut queues| std::mem::take(&mut *queues));
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        for queue in queues.iter().flatten().filter_map(Weak::upgrade) {
            queue.shut_down(deadline);
        }
    }));
    EXITING.store(true, Ordering::Relaxed);
}
