//! Arrays on a device, and their ways to and from NumPy and DLPack.

#[allow(unsafe_code)]
mod cuda_array;
mod device_array;
#[allow(unsafe_code)]
mod dlpack;
mod dtype;
mod host;
#[allow(unsafe_code)]
mod ndarray;

pub use cuda_array::stream;
pub use device_array::{DeviceArrayBase, copy_to_device, import_dlpack};
pub use dlpack::{Request, from_capsule, from_object, to_capsule};
pub use dtype::{dtype, dtype_of, element_type_of};
pub use host::{bytes_or_copy, dense, upload};
pub use ndarray::{is_ndarray, over};
use pyo3::prelude::*;

/// Looks up all that a call needs, since nothing can be imported once the interpreter is ending.
#[pyfunction]
pub fn prepare_calls(py: Python<'_>) -> PyResult<()> {
    device_array::class(py)?;
    dtype::prepare(py)?;
    host::asarray(py)?;
    is_ndarray(py.None().bind(py)).map(drop)
}
