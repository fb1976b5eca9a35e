//! Python's memory and callbacks, held so that any thread can let go of them.
//!
//! The last use of a buffer may end on a driver's thread. Taking the GIL there would deadlock with
//! a thread that holds it while it closes the device, and would hang at exit. So that thread only
//! queues a reference, and the interpreter drops it.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::RwLock;
use pyo3::ffi;
use pyo3::prelude::*;

use super::call_python;

/// Keeps something that may only be dropped with the GIL.
#[pyclass(frozen, module = "halvik._native")]
pub struct Owner {
    kept: Option<Box<dyn Send + Sync>>,
    callbacks: OnceLock<Vec<Py<PyAny>>>,
}

impl Owner {
    pub fn new<'py>(
        py: Python<'py>,
        kept: impl Send + Sync + 'static,
    ) -> PyResult<Bound<'py, Self>> {
        Bound::new(py, Self { kept: Some(Box::new(kept)), callbacks: OnceLock::new() })
    }

    /// Has these called, in order, after what it keeps has been dropped.
    pub fn then_call(&self, callbacks: Vec<Py<PyAny>>) {
        let _ = self.callbacks.set(callbacks);
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        Python::attach(|py| {
            // An object may be freed while an exception is on its way up.
            let pending = PyErr::take(py);
            self.kept = None;
            for callback in self.callbacks.take().into_iter().flatten() {
                if let Err(exception) = call_python(callback.bind(py), (), None) {
                    exception.write_unraisable(py, Some(callback.bind(py)));
                }
            }
            pending.into_iter().for_each(|exception| exception.restore(py));
        });
    }
}

/// A reference to an [`Owner`] for Rust to keep.
pub struct Held(Option<Py<Owner>>);

impl From<Bound<'_, Owner>> for Held {
    fn from(owner: Bound<'_, Owner>) -> Self {
        Self(Some(owner.unbind()))
    }
}

static IS_RUNNING: RwLock<bool> = RwLock::new(true);
static IS_SCHEDULED: AtomicBool = AtomicBool::new(false);

impl Drop for Held {
    /// Without the GIL, PyO3 queues the reference until the next call into this library. That may
    /// never come, so the interpreter is asked to make one.
    fn drop(&mut self) {
        extern "C" fn release(_: *mut c_void) -> c_int {
            IS_SCHEDULED.store(false, Ordering::SeqCst);
            Python::try_attach(|_| ());
            0
        }

        self.0 = None;
        if let Some(is_running) = IS_RUNNING.try_read()
            && *is_running
            && !IS_SCHEDULED.swap(true, Ordering::SeqCst)
            // SAFETY: it needs no GIL, and the interpreter can't end while the lock is held.
            && unsafe { ffi::Py_AddPendingCall(Some(release), std::ptr::null_mut()) } != 0
        {
            IS_SCHEDULED.store(false, Ordering::SeqCst);
        }
    }
}

/// Says that the interpreter is about to end, so that no other thread calls it any more.
#[pyfunction]
pub fn at_exit() {
    // Only a reader that a fork left behind holds the lock for long.
    if let Some(mut is_running) = IS_RUNNING.try_write_for(Duration::from_secs(1)) {
        *is_running = false;
    }
}
