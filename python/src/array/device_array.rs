//! The part of `DeviceArray` that calls and transfers go through.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use halvik::Tensor;
use halvik::dlpack::Copying;
use halvik::hal::MemoryAccess;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCapsule, PyType};

use super::dlpack::Request;
use super::{dlpack, dtype, host};
use crate::error::{Result, raise};
use crate::hal::{HalBufferView, HalDevice, params, settle};
use crate::interpreter::{blocking, call_python};

/// What `DeviceArray` is made of.
#[pyclass(frozen, subclass, module = "halvik._native")]
pub struct DeviceArrayBase {
    #[pyo3(get, name = "_device")]
    device: Py<HalDevice>,
    view: Py<HalBufferView>,
    pub tensor: Tensor,
    #[pyo3(get, name = "_implicit_host_transfer")]
    pub implicit: bool,
    /// The dtype that the host sees, where that isn't the elements' own.
    shown_as: Option<Py<PyAny>>,
    was_shared: AtomicBool,
}

pub fn class(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    CLASS.import(py, "halvik", "DeviceArray")
}

fn convert<'py>(array: &Bound<'py, PyAny>, dtype: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
    Ok(call_python(&array.getattr(intern!(array.py(), "astype"))?, (dtype,), None)?)
}

impl DeviceArrayBase {
    /// A `DeviceArray` of a tensor on `device`.
    pub fn wrap<'py>(
        device: &Bound<'py, HalDevice>,
        tensor: Tensor,
        implicit: bool,
        shown_as: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = device.py();
        let view = HalBufferView::of_tensor(py, tensor)?;
        class(py)?.call1((device, view, implicit, shown_as))
    }

    pub fn check_implicit(&self) -> Result<()> {
        if !self.implicit {
            raise!(
                PyValueError,
                "DeviceArray cannot be implicitly transferred to the host: call .to_host(), or \
                 make it with implicit_host_transfer=True"
            )
        }
        Ok(())
    }

    fn download<'py>(&self, py: Python<'py>, copy: bool) -> Result<Bound<'py, PyAny>> {
        let _ahead = self.tensor.read_ahead();
        settle(py, &self.tensor)?;
        let array = host::download(py, self.tensor.view(), copy)?;
        match &self.shown_as {
            Some(dtype) => convert(&array, dtype.bind(py)),
            None => Ok(array),
        }
    }
}

#[pymethods]
impl DeviceArrayBase {
    #[new]
    #[pyo3(signature = (device, buffer_view, implicit_host_transfer=false, override_dtype=None))]
    fn new(
        device: Bound<'_, HalDevice>,
        buffer_view: Bound<'_, HalBufferView>,
        implicit_host_transfer: bool,
        override_dtype: Option<Bound<'_, PyAny>>,
    ) -> Result<Self> {
        let py = device.py();
        let tensor = buffer_view.get().tensor_on(&device.get().device)?;
        let mut shown_as = None;
        if let Some(wanted) = override_dtype {
            let wanted = py.import(intern!(py, "numpy"))?.call_method1("dtype", (wanted,))?;
            shown_as =
                wanted.ne(dtype::dtype(py, tensor.element_type())?)?.then(|| wanted.unbind());
        }
        let (device, view, was_shared) = (device.unbind(), buffer_view.unbind(), false.into());
        Ok(Self { device, view, tensor, implicit: implicit_host_transfer, shown_as, was_shared })
    }

    /// Waits for the work queued on it, and returns its elements.
    ///
    /// On a device that works on host memory the result shares that memory. Elsewhere it is a new
    /// copy each time.
    fn to_host<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        self.was_shared.store(true, Relaxed);
        self.download(py, false)
    }

    fn _copy_to_host<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        self.download(py, true)
    }

    /// Whether `to_host` gives its own memory, and not a copy.
    #[getter]
    fn _is_shared(&self) -> bool {
        self.shown_as.is_none() && host::is_shared(self.tensor.view())
    }

    /// Makes it hold `array`: a copy that `to_host` returned, and that something then changed.
    fn _write_back(&self, array: &Bound<'_, PyAny>) -> Result<()> {
        host::overwrite(self.tensor.view(), array)
    }

    #[pyo3(signature = (dtype=None, copy=None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> Result<Bound<'py, PyAny>> {
        self.check_implicit()?;
        let converts = dtype.as_ref().map(|it| self.dtype(py)?.ne(it)).transpose()? == Some(true);
        if copy == Some(false) && (converts || !self._is_shared()) {
            raise!(PyValueError, "the array requires a copy to reach NumPy, but copy is False")
        }
        match (dtype.filter(|_| converts), copy) {
            (Some(dtype), _) => convert(&self.to_host(py)?, &dtype),
            (None, Some(true)) => self.download(py, true),
            (None, _) => self.to_host(py),
        }
    }

    /// Whether `to_host` has given the host a view of its memory.
    #[getter]
    fn is_host_accessible(&self) -> bool {
        self.was_shared.load(Relaxed) && host::is_shared(self.tensor.view())
    }

    /// Its dimensions, as a list.
    #[getter]
    fn shape(&self) -> &[u64] {
        self.tensor.shape()
    }

    /// The NumPy dtype of its elements.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        match &self.shown_as {
            Some(dtype) => Ok(dtype.bind(py).clone()),
            None => dtype::dtype(py, self.tensor.element_type()).cloned(),
        }
    }

    /// Its view, once the work queued on it is done: queue operations don't know of that work.
    #[getter]
    fn _buffer_view(&self, py: Python<'_>) -> Result<&Py<HalBufferView>> {
        settle(py, &self.tensor).map(|()| &self.view)
    }

    /// Waits for the work queued on it, and exports it: on a CUDA device in its own memory, for work
    /// in `stream`, and on any other in host memory.
    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<Bound<'py, PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> Result<Bound<'py, PyCapsule>> {
        let (device, mut copying) = (self.tensor.device(), dlpack::copying(copy));
        let request = Request::new(&self.tensor, stream.as_ref(), dl_device)?;
        let _ahead = (request == Request::OnHost).then(|| self.tensor.read_ahead());
        if request.waits_for(&self.tensor) {
            settle(py, &self.tensor)?;
        }
        let mut tensor = self.tensor.clone();
        if self.shown_as.is_some() {
            if copying == Copying::Never {
                raise!(PyBufferError, "the array requires a copy, because its dtype is overridden")
            }
            let memory_type = tensor.view().buffer().memory_type().bits();
            tensor =
                host::upload(device, &self.download(py, false)?, Some(params(memory_type, 0)))?;
            copying = Copying::Always;
        }
        let versioned = max_version.is_some_and(|(major, _)| major >= 1);
        dlpack::to_capsule(py, &tensor, request, copying, versioned)
    }

    /// DLPack's type and number of the device that holds it.
    fn __dlpack_device__(&self) -> (i32, i32) {
        self.tensor.dlpack_device()
    }

    /// Waits for the work queued on it, and gives its address and whether it is read-only; or None
    /// if its memory doesn't hold its dtype's elements. The address is valid while the array lives.
    fn _export_pointer(&self, py: Python<'_>) -> Result<Option<(u64, bool)>> {
        if self.shown_as.is_some() || self.tensor.element_type().bits() < 8 {
            return Ok(None);
        }
        settle(py, &self.tensor)?;
        let buffer = self.tensor.view().buffer();
        let address = blocking(py, || buffer.export_pointer())?.address();
        Ok(Some((address, !buffer.access().contains(MemoryAccess::WRITE))))
    }
}

/// A new `DeviceArray` with the elements of anything that NumPy takes.
#[pyfunction]
pub fn copy_to_device<'py>(
    device: &Bound<'py, HalDevice>,
    value: &Bound<'py, PyAny>,
    implicit: bool,
    memory_type: u32,
    usage: u32,
) -> Result<Bound<'py, PyAny>> {
    let tensor = host::upload(&device.get().device, value, Some(params(memory_type, usage)))?;
    Ok(DeviceArrayBase::wrap(device, tensor, implicit, None)?)
}

/// A `DeviceArray` of an object that has `__dlpack__` or `__cuda_array_interface__`, or of a capsule.
#[pyfunction]
pub fn import_dlpack<'py>(
    device: &Bound<'py, HalDevice>,
    value: &Bound<'py, PyAny>,
    copy: Option<bool>,
) -> Result<Bound<'py, PyAny>> {
    let stays = |array: &DeviceArrayBase| {
        array.shown_as.is_none() && *array.tensor.device() == device.get().device
    };
    let tensor = match value.cast::<DeviceArrayBase>().map(Bound::get) {
        Ok(array) if copy != Some(true) && stays(array) => array.tensor.clone(),
        _ => dlpack::from_object(&device.get().device, value, dlpack::copying(copy))?,
    };
    Ok(DeviceArrayBase::wrap(device, tensor, true, None)?)
}
