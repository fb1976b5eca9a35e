//! Calls into Python that the interpreter's end may cut short.
//!
//! Before Python 3.14, a daemon thread that wants the GIL back at exit is ended with
//! `pthread_exit`. That unwinds its stack, and Rust's frames would then free objects without the
//! GIL, or abort. So such a thread stops for good instead, as it does in later versions.

use std::{mem, ptr, thread};

use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{BoundObject, IntoPyObjectExt};

type Call = unsafe extern "C" fn(*mut PyObject, *mut PyObject, *mut PyObject) -> *mut PyObject;
type UnwindingCall =
    unsafe extern "C-unwind" fn(*mut PyObject, *mut PyObject, *mut PyObject) -> *mut PyObject;

static CALL: Call = ffi::PyObject_Call;

struct StopThread;

impl Drop for StopThread {
    fn drop(&mut self) {
        loop {
            thread::park();
        }
    }
}

/// Calls something that may release the GIL: any Python code, or NumPy on many elements.
pub fn call_python<'py>(
    function: &Bound<'py, PyAny>,
    args: impl IntoPyObject<'py, Target = PyTuple>,
    kwargs: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = function.py();
    let args = args.into_pyobject_or_pyerr(py)?.into_bound();
    // SAFETY: the two types differ only in unwinding. The read is volatile so that the compiler
    // can't see the declaration, which says that there is none.
    let call = unsafe { mem::transmute::<Call, UnwindingCall>(ptr::read_volatile(&CALL)) };
    let (callable, kwargs) = (function.as_ptr(), kwargs.map_or(ptr::null_mut(), Bound::as_ptr));
    let on_unwinding = StopThread;
    // SAFETY: the GIL is held, and these are a live object, a tuple, and a dict or null.
    let result = unsafe { call(callable, args.as_ptr(), kwargs) };
    mem::forget(on_unwinding);
    // SAFETY: it is a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(py, result) }
}
