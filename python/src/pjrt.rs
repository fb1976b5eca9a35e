//! Hands the PJRT plugin to JAX.

use std::ffi::c_void;
use std::ptr::NonNull;

use halvik::Registry;
use halvik_pjrt::Host;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::compile::Interpreter;
use crate::drivers::registry;

/// Its table, as JAX takes one.
#[pyfunction]
#[allow(unsafe_code)]
pub fn pjrt_table(py: Python<'_>) -> PyResult<Bound<'_, PyCapsule>> {
    let table = NonNull::from(halvik_pjrt::GetPjrtApi()).cast::<c_void>();
    // SAFETY: the table is static, and is what a capsule of this name holds.
    unsafe { PyCapsule::new_with_pointer(py, table, c"pjrt_c_api") }
}

/// Gives the client that JAX is about to make this process's drivers and interpreter.
#[pyfunction]
pub fn pjrt_configure(interpreter: Interpreter, is_standing_by: bool) {
    let (registry, python) = (Some(Registry::clone(&registry())), Some(interpreter.into()));
    halvik_pjrt::configure(Host { registry, python, is_standing_by });
}

/// Stops the work that JAX has queued, and waits for its end.
#[pyfunction]
pub fn pjrt_finish(py: Python<'_>) {
    py.detach(halvik_pjrt::finish);
}
