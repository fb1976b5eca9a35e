//! Semaphores and fences.

use std::time::{Duration, Instant};

use halvik::hal::{Fence, Semaphore};
use halvik::vm::Ref;
use halvik::{Code, Error, Tensor, bindings};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use crate::error::{Result, raise, show};
use crate::interpreter::{blocking, call_python, wait};
use crate::object::{Cast, VmObject, VmRef};

/// Waits for the work that is queued on a tensor.
pub fn settle(py: Python<'_>, tensor: &Tensor) -> Result<()> {
    Ok(wait(py, &tensor.ready(), None)?.map(drop)?)
}

/// Reads a `HalFence`, or pairs of a semaphore and a value.
pub fn fence_of(value: &Bound<'_, PyAny>) -> Result<Fence> {
    let point = |pair: Bound<'_, PyAny>| {
        let parts = match pair.cast::<PyTuple>() {
            Ok(pair) => pair.extract().ok(),
            Err(_) => pair.extract::<[Bound<'_, PyAny>; 2]>().ok().map(Into::into),
        };
        let Some::<(Bound<'_, PyAny>, Bound<'_, PyAny>)>((semaphore, value)) = parts else {
            raise!(PyTypeError, "expected a semaphore and a value, found {}", show(&pair))
        };
        Ok((semaphore.cast::<HalSemaphore>()?.get().0.clone(), value.extract::<u64>()?))
    };
    if let Ok(list) = value.cast::<PyList>() {
        list.iter().map(point).collect()
    } else if let Ok(fence) = value.cast::<HalFence>() {
        Ok(HalFence::get(fence))
    } else {
        value.try_iter()?.map(|pair| point(pair?)).collect()
    }
}

/// A wait whose limits are in nanoseconds. `what` names the thing in the error.
fn wait_for(
    py: Python<'_>,
    what: &str,
    fence: &Fence,
    timeout: Option<i128>,
    deadline: Option<i128>,
) -> Result<bool> {
    let timeout = match (timeout, deadline) {
        (Some(_), Some(_)) => raise!(PyValueError, "timeout and deadline cannot both be set"),
        (_, Some(deadline)) => {
            let now: i128 = py.import("time")?.call_method0("monotonic_ns")?.extract()?;
            Some(deadline.saturating_sub(now))
        }
        (timeout, None) => timeout,
    };
    let timeout = timeout.map(|it| Duration::from_nanos(it.clamp(0, u64::MAX.into()) as u64));
    let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    wait(py, fence, deadline)?.map_err(|cause| {
        let text = format!("synchronous {what} failure: {}: {cause}", cause.code());
        PyRuntimeError::new_err(text).into()
    })
}

fn fail(py: Python<'_>, fence: &Fence, message: &str) {
    py.detach(|| fence.fail(Error::new(Code::Unknown, message)));
}

/// A 64-bit counter that only goes up, or fails for good. `HalDevice.create_semaphore` makes one.
#[pyclass(frozen, module = "halvik")]
pub struct HalSemaphore(pub Semaphore);

#[pymethods]
impl HalSemaphore {
    /// Its value. Raises the cause if it has failed.
    fn query(&self) -> Result<u64> {
        Ok(self.0.query()?)
    }

    /// Raises it to a value above its present one.
    fn signal(&self, py: Python<'_>, new_value: u64) -> Result<()> {
        blocking(py, || self.0.signal(new_value))
    }

    /// Fails it, and all that waits for it now or later.
    fn fail(&self, py: Python<'_>, message: &str) {
        fail(py, &self.0.at(0), message);
    }

    /// Whether it reaches `payload` within `timeout` nanoseconds, or by a `deadline` on the clock
    /// of `time.monotonic_ns`. Raises RuntimeError if it fails.
    #[pyo3(signature = (payload, timeout=None, deadline=None))]
    fn wait(
        &self,
        py: Python<'_>,
        payload: u64,
        timeout: Option<i128>,
        deadline: Option<i128>,
    ) -> Result<bool> {
        wait_for(py, "semaphore", &self.0.at(payload), timeout, deadline)
    }

    /// Raises NotImplementedError: there are no CUDA or HIP events to import.
    fn import_timepoint(&self, value: u64, external_timepoint: &Bound<'_, PyAny>) -> Result<()> {
        let _ = (value, external_timepoint);
        raise!(PyNotImplementedError, "no driver imports timepoints")
    }

    /// Raises NotImplementedError: there are no CUDA or HIP events to export.
    fn export_timepoint(
        &self,
        value: u64,
        requested_type: u32,
        requested_flags: u32,
        out_external_timepoint: &Bound<'_, PyAny>,
    ) -> Result<()> {
        let _ = (value, requested_type, requested_flags, out_external_timepoint);
        raise!(PyNotImplementedError, "no driver exports timepoints")
    }
}

/// A value for each of some semaphores. It can be waited for, signalled and awaited.
#[pyclass(frozen, extends = VmObject, module = "halvik")]
pub struct HalFence;

impl HalFence {
    pub fn of_object(object: Ref) -> PyClassInitializer<Self> {
        VmObject::with(object, Self)
    }

    pub fn wrap(py: Python<'_>, fence: Fence) -> PyResult<Bound<'_, Self>> {
        Bound::new(py, Self::of_object(bindings::from_fence(fence)))
    }

    pub fn get(this: &Bound<'_, Self>) -> Fence {
        bindings::as_fence(&this.as_super().get().object()).cloned().unwrap_or_default()
    }

    fn add(this: &Bound<'_, Self>, more: &Fence) {
        let mut fence = Self::get(this);
        fence.extend(more);
        this.as_super().get().replace(bindings::from_fence(fence));
    }
}

#[pymethods]
impl HalFence {
    #[classattr]
    const _TYPE_NAME: &'static str = "hal.fence";

    #[staticmethod]
    fn __iree_vm_cast__<'py>(py: Python<'py>, reference: &VmRef) -> Cast<'py, Self> {
        let object = &reference.0;
        bindings::as_fence(object)
            .map(|_| Bound::new(py, Self::of_object(object.clone())))
            .transpose()
    }

    /// It is empty at first, and grows past its `capacity` as needed.
    #[new]
    fn new(capacity: usize) -> PyClassInitializer<Self> {
        let _ = capacity;
        Self::of_object(bindings::from_fence(Fence::new()))
    }

    /// The moment at which a semaphore reaches a value.
    #[staticmethod]
    fn create_at<'py>(
        py: Python<'py>,
        sem: &HalSemaphore,
        value: u64,
    ) -> PyResult<Bound<'py, Self>> {
        Self::wrap(py, sem.0.at(value))
    }

    /// The fence that is reached when all of these are.
    #[staticmethod]
    fn join<'py>(py: Python<'py>, fences: Vec<Bound<'py, Self>>) -> PyResult<Bound<'py, Self>> {
        Self::wrap(py, Fence::join(&fences.iter().map(Self::get).collect::<Vec<_>>()))
    }

    /// The number of its semaphores.
    #[getter]
    fn timepoint_count(this: &Bound<'_, Self>) -> usize {
        Self::get(this).len()
    }

    /// Adds a semaphore's value. Of two values for one semaphore, the greater stays.
    fn insert(this: &Bound<'_, Self>, sem: &HalSemaphore, value: u64) {
        Self::add(this, &sem.0.at(value));
    }

    /// Adds all of another fence.
    fn extend(this: &Bound<'_, Self>, from_fence: &Bound<'_, Self>) {
        Self::add(this, &Self::get(from_fence));
    }

    /// Raises each semaphore to its value.
    fn signal(this: &Bound<'_, Self>) -> Result<()> {
        let fence = Self::get(this);
        blocking(this.py(), || fence.signal())
    }

    /// Fails each semaphore.
    fn fail(this: &Bound<'_, Self>, message: &str) {
        fail(this.py(), &Self::get(this), message);
    }

    /// Whether it is reached in time, with the limits of `HalSemaphore.wait`.
    #[pyo3(signature = (timeout=None, deadline=None))]
    fn wait(this: &Bound<'_, Self>, timeout: Option<i128>, deadline: Option<i128>) -> Result<bool> {
        wait_for(this.py(), "fence", &Self::get(this), timeout, deadline)
    }

    fn __await__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let when_reached = this.py().import("halvik._loop")?.getattr("when_reached")?;
        call_python(&when_reached, (this,), None)?.call_method0("__await__")
    }
}
