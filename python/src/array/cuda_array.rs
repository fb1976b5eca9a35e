//! Imports what has `__cuda_array_interface__`, and reads the streams of that and of DLPack.

use halvik::dlpack::{CUDA, Copying, ManagedTensor};
use halvik::hal::Stream;
use halvik::{Device, ElementType, Tensor};
use pyo3::prelude::*;

use super::dtype::element_type_of;
use crate::error::{Raised, Result, raise, show};
use crate::interpreter::{Held, Owner, blocking, call_python};

/// What `halvik._cuda_array.read` gives.
type Description<'py> =
    (u64, Vec<u64>, Option<Vec<i64>>, Bound<'py, PyAny>, bool, Option<Bound<'py, PyAny>>);

/// A stream that Python code names: 1 and 2 for CUDA's default ones, or else its handle.
pub fn stream(handle: &Bound<'_, PyAny>) -> Result<Stream> {
    match handle.extract::<u64>() {
        // SAFETY: both protocols have whoever names a stream vouch for it.
        Ok(handle) if handle > 0 => Ok(unsafe { Stream::from_handle(handle) }),
        _ => raise!(
            PyValueError,
            "a stream is 1 for the legacy default stream, 2 for the per-thread one, or else its \
             handle; found {}",
            show(handle)
        ),
    }
}

/// `interface` is that of `object`.
pub fn import(
    device: &Device,
    object: &Bound<'_, PyAny>,
    interface: &Bound<'_, PyAny>,
    copying: Copying,
) -> Result<halvik::Result<Tensor>> {
    let py = object.py();
    let Some(place @ (CUDA, _)) = device.info().dlpack_device else {
        let uri = device.uri();
        let message =
            format!("the array is in CUDA's memory, so import it to `cuda`, not to {uri}");
        return Err(Raised::of_class(py, "DLPackError", &message));
    };
    let read = py.import("halvik._cuda_array")?.getattr("read")?;
    let (address, shape, strides, dtype, is_read_only, ready_on): Description<'_> =
        call_python(&read, (interface,), None)?.extract()?;
    let Some(element_type) = element_type_of(&dtype)?.map(ElementType::from_code) else {
        raise!(PyValueError, "could not map dtype {dtype} to an element type")
    };
    let ready_on = ready_on.as_ref().map(stream).transpose()?;
    let owner = Held::from(Owner::new(py, object.clone().unbind())?);
    // SAFETY: the interface promises that the memory is valid while its object lives.
    let source = unsafe {
        let strides = strides.as_deref();
        ManagedTensor::from_pointer(
            place,
            address,
            &shape,
            strides,
            element_type,
            is_read_only,
            owner,
        )
    }?;
    blocking(py, || Ok(Tensor::from_dlpack(device, source.ready_on(ready_on), copying)))
}
