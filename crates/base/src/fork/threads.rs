//! Has a fork wait for threads that are starting or ending.
//!
//! In a Rust program the standard library takes a lock of the whole process at both moments, to
//! record the thread's stack. A child that inherited it could start no thread.

use core::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::cell::Cell;
use std::time::Duration;

/// The threads that are starting or ending.
static CHANGING: AtomicU32 = AtomicU32::new(0);
/// The forks that are under way.
static FORKING: AtomicU32 = AtomicU32::new(0);

const NAP: Duration = Duration::from_micros(100);

/// Keeps forks waiting while it lives.
struct Change;

impl Change {
    fn begin() -> Self {
        loop {
            CHANGING.fetch_add(1, SeqCst);
            let change = Self;
            if FORKING.load(SeqCst) == 0 {
                return change;
            }
            drop(change);
            std::thread::sleep(NAP);
        }
    }
}

impl Drop for Change {
    fn drop(&mut self) {
        // A child starts from 0, though the thread that forked may have been ending.
        let _ = CHANGING.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
    }
}

/// Wraps the body of a thread that is to be spawned at once, so that no fork comes while that
/// thread starts or ends.
pub fn thread_body<T>(body: impl FnOnce() -> T + Send) -> impl FnOnce() -> T + Send {
    thread_local! {
        /// A thread's locals are dropped after the standard library has done with it.
        static ENDING: Cell<Option<Change>> = const { Cell::new(None) };
    }
    super::watch();
    let starting = Change::begin();
    move || {
        drop(starting);
        let result = body();
        ENDING.with(|ending| ending.set(Some(Change::begin())));
        result
    }
}

#[cfg(unix)]
pub(super) extern "C" fn before_fork() {
    /// Seconds' worth. An ending thread may need a lock that the forking one holds.
    const MOST_NAPS: u32 = 20_000;
    FORKING.fetch_add(1, SeqCst);
    for _ in (0..MOST_NAPS).take_while(|_| CHANGING.load(SeqCst) != 0) {
        std::thread::sleep(NAP);
    }
}

#[cfg(unix)]
pub(super) extern "C" fn in_parent() {
    FORKING.fetch_sub(1, SeqCst);
}

#[cfg(unix)]
pub(super) fn in_child() {
    CHANGING.store(0, SeqCst);
    FORKING.store(0, SeqCst);
}
