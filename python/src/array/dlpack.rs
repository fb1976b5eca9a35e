//! DLPack's capsules, and its protocol for Python. The tensors in them are `halvik::dlpack`'s.

use std::ffi::CStr;
use std::ptr::NonNull;

use halvik::dlpack::{CPU, Copying, ManagedTensor};
use halvik::{Code, Device, Error, Tensor};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyCapsule};
use pyo3::{ffi, intern};

use crate::error::{Raised, Result, raise, show};
use crate::interpreter::{Held, Owner, blocking, call_python};

const VERSIONED: &CStr = c"dltensor_versioned";
const LEGACY: &CStr = c"dltensor";

pub fn copying(copy: Option<bool>) -> Copying {
    match copy {
        Some(true) => Copying::Always,
        Some(false) => Copying::Never,
        None => Copying::IfNeeded,
    }
}

/// The array API wants `BufferError` for a tensor that can't be exchanged, and JAX raises
/// `ValueError` where a copy is needed. This is both.
fn refusal(py: Python<'_>, error: Error) -> Raised {
    if !matches!(error.code(), Code::FailedPrecondition | Code::Unimplemented | Code::Incompatible)
    {
        return error.into();
    }
    Raised::of_class(py, "DLPackError", error.message())
}

/// Takes the tensor out of a capsule, if there is one in it.
///
/// # Safety
/// `capsule` is a capsule that DLPack's protocol made, and the GIL is held.
unsafe fn take(capsule: *mut ffi::PyObject) -> Option<halvik::Result<ManagedTensor>> {
    // SAFETY: a capsule of either name owns a valid tensor of that form, until it is renamed.
    unsafe {
        let claim = |name: &CStr, used: &'static CStr| {
            (ffi::PyCapsule_IsValid(capsule, name.as_ptr()) != 0).then_some(())?;
            let pointer = NonNull::new(ffi::PyCapsule_GetPointer(capsule, name.as_ptr()));
            ffi::PyCapsule_SetName(capsule, used.as_ptr());
            pointer
        };
        match claim(VERSIONED, c"used_dltensor_versioned") {
            Some(raw) => Some(ManagedTensor::from_versioned(raw.cast())),
            None => {
                claim(LEGACY, c"used_dltensor").map(|raw| ManagedTensor::from_legacy(raw.cast()))
            }
        }
    }
}

pub fn from_capsule(
    device: &Device,
    capsule: &Bound<'_, PyAny>,
    copying: Copying,
) -> Result<Tensor> {
    let py = capsule.py();
    // SAFETY: it is a capsule, and only its name says that it is DLPack's.
    let Some(source) = (unsafe { take(capsule.cast::<PyCapsule>()?.as_ptr()) }) else {
        raise!(
            PyValueError,
            "{} holds no DLPack tensor; a capsule is used only once",
            show(capsule)
        )
    };
    let source = source.map_err(|error| refusal(py, error))?;
    // SAFETY: the `Owner` keeps what it is given.
    let source = unsafe { source.wrap_owner(|owner| Owner::new(py, owner).map(Held::from)) }?;
    blocking(py, || Ok(Tensor::from_dlpack(device, source, copying)))?.map_err(|it| refusal(py, it))
}

/// Imports an object that has `__dlpack__`, or a capsule.
pub fn from_object(device: &Device, object: &Bound<'_, PyAny>, copying: Copying) -> Result<Tensor> {
    let py = object.py();
    if object.is_instance_of::<PyCapsule>() {
        return from_capsule(device, object, copying);
    }
    let Some(export) = object.getattr_opt(intern!(py, "__dlpack__"))? else {
        raise!(
            PyTypeError,
            "expected an array with __dlpack__, or a capsule, found {}",
            show(object)
        )
    };
    let options = [(intern!(py, "max_version"), (1, 1))].into_py_dict(py)?;
    if copying == Copying::Never {
        options.set_item(intern!(py, "copy"), false)?;
    } else if let Some(place) = object.getattr_opt(intern!(py, "__dlpack_device__"))?
        && call_python(&place, (), None)?.get_item(0)?.ne(CPU.0)?
    {
        // Only its own library can bring it to the host.
        options.set_item(intern!(py, "dl_device"), CPU)?;
    }
    let capsule = match call_python(&export, (), Some(&options)) {
        // Before DLPack 1.0, the only option was `stream`.
        Err(error) if error.is_instance_of::<PyTypeError>(py) => call_python(&export, (), None)?,
        capsule => capsule?,
    };
    from_capsule(device, &capsule, copying)
}

/// Exports a tensor whose work is done.
pub fn to_capsule<'py>(
    py: Python<'py>,
    tensor: &Tensor,
    copying: Copying,
    versioned: bool,
) -> Result<Bound<'py, PyCapsule>> {
    unsafe extern "C" fn free_if_unused(capsule: *mut ffi::PyObject) {
        // SAFETY: the interpreter calls this with the GIL, for a capsule that was made below.
        drop(unsafe { take(capsule) });
    }

    let managed = blocking(py, || Ok(tensor.to_dlpack(copying)))?.map_err(|it| refusal(py, it))?;
    let (raw, name) = match versioned {
        true => (managed.into_versioned().cast(), VERSIONED),
        false => {
            let raw = managed.into_legacy(copying != Copying::Never);
            (raw.map_err(|error| refusal(py, error))?.cast(), LEGACY)
        }
    };
    // SAFETY: the capsule owns the tensor until a consumer renames it.
    Ok(unsafe { PyCapsule::new_with_pointer_and_destructor(py, raw, name, Some(free_if_unused)) }?)
}

/// Refuses what a consumer asks of `__dlpack__` that can't be had.
pub fn check_request(
    device: &Device,
    stream: Option<&Bound<'_, PyAny>>,
    dl_device: Option<(i32, i32)>,
) -> Result<()> {
    if let Some(stream) = stream.filter(|stream| !stream.eq(-1).unwrap_or(false)) {
        raise!(PyValueError, "a stream must be None or -1 for host memory, not {}", show(stream))
    }
    match dl_device {
        None | Some(CPU) => Ok(()),
        Some(other) => Err(Raised(PyBufferError::new_err(format!(
            "an array on {} can only be exported to the CPU, {CPU:?}, and not to {other:?}",
            device.uri()
        )))),
    }
}
