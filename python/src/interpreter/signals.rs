//! Releases the GIL around work, and lets Ctrl-C end that work.
//!
//! Python runs signal handlers only on its main thread, and only when asked to. So that thread
//! asks now and then while it waits or interprets; no other thread needs to.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use halvik::Code;
use halvik::bindings::Poll;
use halvik::hal::{Fence, Timeout, interruptible};
use pyo3::prelude::*;

use crate::error::{self, Result};

/// Asking takes the GIL, which a busy thread gives up only after 5 ms.
const PERIOD: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
enum Asked {
    Never,
    At(Instant),
    /// And a handler raised, which ends all of the work.
    Interrupted,
}

thread_local!(static ASKED: Cell<Asked> = const { Cell::new(Asked::Never) });

static MAIN_THREAD: AtomicU64 = AtomicU64::new(0);

/// Names the main thread: at import, or in the child of a fork.
#[pyfunction]
pub fn set_main_thread(ident: u64) {
    MAIN_THREAD.store(ident, Relaxed);
}

/// What a call must ask now and then, if it is on the main thread.
#[allow(unsafe_code, clippy::useless_conversion, reason = "a C `long` has 32 bits on Windows")]
pub fn poller() -> Option<Poll> {
    // SAFETY: it only reads the thread's id, and needs no GIL.
    let thread = unsafe { pyo3::ffi::PyThread_get_thread_ident() };
    (u64::from(thread) == MAIN_THREAD.load(Relaxed)).then_some(poll)
}

fn poll() -> halvik::Result<()> {
    let now = Instant::now();
    match ASKED.get() {
        Asked::Never => {}
        Asked::At(then) if now < then + PERIOD / 2 => return Ok(()),
        Asked::At(_) => {
            if let Some(Err(exception)) = Python::try_attach(|py| py.check_signals()) {
                ASKED.set(Asked::Interrupted);
                return Err(error::from_signal(exception));
            }
        }
        Asked::Interrupted => return Err(error::interrupted()),
    }
    ASKED.set(Asked::At(now));
    Ok(())
}

/// Runs `work` without the GIL. Ctrl-C ends its wait for room in a device's queue.
pub fn blocking<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> halvik::Result<T> + Send,
) -> Result<T> {
    let goes_on = || poller().is_none_or(|poll| poll().is_ok());
    let outcome = py.detach(|| interruptible(&goes_on, work));
    match ASKED.replace(Asked::Never) {
        // A signal is never lost, even where the work made nothing of the error.
        Asked::Interrupted => Err(error::interrupted().into()),
        _ => Ok(outcome?),
    }
}

/// Whether `fence` was reached by the deadline, or the cause of its failure. The outer error is a
/// signal handler's.
pub fn wait(
    py: Python<'_>,
    fence: &Fence,
    deadline: Option<Instant>,
) -> Result<halvik::Result<bool>> {
    let reached = fence.is_reached();
    if !matches!(reached, Ok(false)) {
        return Ok(reached);
    }
    blocking(py, || {
        loop {
            let look = poller().map(|poll| poll().map(|()| Instant::now() + PERIOD)).transpose()?;
            let until = [deadline, look].into_iter().flatten().min();
            let waited = fence.wait(until.map_or(Timeout::Never, Timeout::At));
            let reached = fence.is_reached();
            match waited {
                Err(error) if error.code() != Code::DeadlineExceeded => return Ok(Err(error)),
                _ if until == deadline || !matches!(reached, Ok(false)) => return Ok(reached),
                _ => {}
            }
        }
    })
}
