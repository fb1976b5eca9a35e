//! DLPack's capsules, and its protocol for Python. The tensors in them are `halvik::dlpack`'s.

use std::ffi::CStr;
use std::ptr::NonNull;

use halvik::dlpack::{
    CPU, CUDA, CUDA_HOST, Consumer, Copying, LEGACY_DEFAULT_STREAM, ManagedTensor, device_of,
    shares,
};
use halvik::hal::{MemoryAccess, MemoryKind};
use halvik::{Code, Device, Error, Tensor};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use pyo3::{ffi, intern};

use super::cuda_array;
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
    import(device, capsule, copying, false)
}

/// If it `is_ordered`, the producer has made the device's stream wait for its work.
fn import(
    device: &Device,
    capsule: &Bound<'_, PyAny>,
    copying: Copying,
    is_ordered: bool,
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
    let source = if is_ordered { source.ready_on(None) } else { source };
    blocking(py, || Ok(Tensor::from_dlpack(device, source, copying)))?.map_err(|it| refusal(py, it))
}

/// Imports an object that has `__dlpack__` or `__cuda_array_interface__`, or a capsule.
pub fn from_object(device: &Device, object: &Bound<'_, PyAny>, copying: Copying) -> Result<Tensor> {
    let py = object.py();
    if object.is_instance_of::<PyCapsule>() {
        return from_capsule(device, object, copying);
    }
    let Some(export) = object.getattr_opt(intern!(py, "__dlpack__"))? else {
        let Some(interface) = object.getattr_opt(intern!(py, "__cuda_array_interface__"))? else {
            raise!(
                PyTypeError,
                "expected an array with __dlpack__ or __cuda_array_interface__, or a capsule, \
                 found {}",
                show(object)
            )
        };
        return cuda_array::import(device, object, &interface, copying)?
            .map_err(|it| refusal(py, it));
    };
    let place = match object.getattr_opt(intern!(py, "__dlpack_device__"))? {
        Some(ask) => call_python(&ask, (), None)?.extract::<[i32; 2]>()?.into(),
        None => CPU,
    };
    // Before DLPack 1.0, the only option was `stream`. Producers take none for pinned memory.
    let (old_options, is_shared) = (PyDict::new(py), shares(device, place));
    let stream = device.stream().filter(|_| is_shared && place.0 != CUDA_HOST);
    stream.iter().try_for_each(|it| old_options.set_item(intern!(py, "stream"), it))?;
    let options = old_options.copy()?;
    options.set_item(intern!(py, "max_version"), (1, 1))?;
    if copying == Copying::Never {
        options.set_item(intern!(py, "copy"), false)?;
    } else if place.0 != CPU.0 && !is_shared {
        // Only its own library can bring it to the host.
        options.set_item(intern!(py, "dl_device"), CPU)?;
    }
    let capsule = match call_python(&export, (), Some(&options)) {
        Err(error) if error.is_instance_of::<PyTypeError>(py) => {
            call_python(&export, (), Some(&old_options))?
        }
        capsule => capsule?,
    };
    import(device, &capsule, copying, stream.is_some())
}

/// Where a consumer wants a tensor.
#[derive(Clone, Copy, PartialEq)]
pub enum Request {
    OnHost,
    OnDevice((i32, i32), Consumer),
}

impl Request {
    /// Reads the arguments of `__dlpack__`, and refuses what can't be had.
    pub fn new(
        tensor: &Tensor,
        stream: Option<&Bound<'_, PyAny>>,
        dl_device: Option<(i32, i32)>,
    ) -> Result<Self> {
        let (device, own) = (tensor.device(), tensor.dlpack_device());
        let is_unordered = stream.is_some_and(|it| it.eq(-1).unwrap_or(false));
        let is_shared = device.info().dlpack_device.is_some();
        let place = dl_device.unwrap_or(if is_shared { own } else { CPU });
        if place == CPU {
            if let Some(stream) = stream.filter(|_| !is_unordered) {
                let stream = show(stream);
                raise!(PyValueError, "a stream must be None or -1 for host memory, not {stream}")
            }
            return Ok(Self::OnHost);
        }
        if !is_shared || place != own && place != device_of(device) {
            let or_own =
                if is_shared { format!(" or to its own device, {own:?},") } else { "".into() };
            return Err(Raised(PyBufferError::new_err(format!(
                "an array on {} can only be exported to the CPU, {CPU:?},{or_own} and not to {place:?}",
                device.uri()
            ))));
        }
        let is_on_gpu = tensor.view().buffer().memory_kind() == MemoryKind::Device;
        let consumer = match stream {
            _ if is_unordered => Consumer::Unordered,
            Some(stream) => Consumer::Stream(cuda_array::stream(stream)?),
            None if is_on_gpu && place.0 == CUDA => Consumer::Stream(LEGACY_DEFAULT_STREAM),
            // Such as NumPy, which reads pinned and managed memory as its own.
            None => Consumer::Host,
        };
        Ok(Self::OnDevice(place, consumer))
    }

    /// Whether the export waits for the work that is queued on the tensor.
    pub fn waits_for(self, tensor: &Tensor) -> bool {
        !matches!(self, Self::OnDevice(_, Consumer::Unordered))
            || !tensor.device().has_queued(&tensor.ready())
    }
}

/// Exports a tensor whose work is done, or is not [waited for](Request::waits_for).
pub fn to_capsule<'py>(
    py: Python<'py>,
    tensor: &Tensor,
    request: Request,
    copying: Copying,
    versioned: bool,
) -> Result<Bound<'py, PyCapsule>> {
    unsafe extern "C" fn free_if_unused(capsule: *mut ffi::PyObject) {
        // SAFETY: the interpreter calls this with the GIL, for a capsule that was made below.
        drop(unsafe { take(capsule) });
    }

    // An old capsule can't say that it is read-only.
    let needs_copy = !versioned && !tensor.view().buffer().access().contains(MemoryAccess::WRITE);
    let export = || match request {
        Request::OnHost => tensor.to_dlpack(copying),
        Request::OnDevice(place, consumer) if needs_copy && copying == Copying::IfNeeded => {
            tensor.to_dlpack_on(place, Copying::Always, consumer)
        }
        Request::OnDevice(place, consumer) => tensor.to_dlpack_on(place, copying, consumer),
    };
    let managed = blocking(py, || Ok(export()))?.map_err(|it| refusal(py, it))?;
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
