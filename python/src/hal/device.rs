//! An open device, and its queue's operations.

use std::path::PathBuf;

use halvik::dlpack::{CPU, Copying};
use halvik::hal::{BufferParams, BufferView, MemoryAccess, ProfileMode, Queue};
use halvik::{Device, Tensor};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::sync::fence_of;
use super::{HalAllocator, HalBuffer, HalBufferView, HalCommandBuffer, HalSemaphore, settle};
use crate::array::{Request, from_capsule, to_capsule};
use crate::error::{Result, raise};
use crate::interpreter::blocking;

/// An open device. `get_device` gives one.
///
/// A queue operation returns without waiting. It runs once `wait_semaphores` are reached, and then
/// signals `signal_semaphores`; each is a `HalFence`, or pairs of a semaphore and a value.
#[pyclass(frozen, weakref, module = "halvik")]
pub struct HalDevice {
    pub device: Device,
    queue: Queue,
}

impl From<Device> for HalDevice {
    fn from(device: Device) -> Self {
        Self { queue: device.queue(), device }
    }
}

#[pymethods]
impl HalDevice {
    /// What makes its buffers.
    #[getter]
    fn allocator(&self) -> HalAllocator {
        HalAllocator(self.device.clone())
    }

    /// The URI that opens it, such as `vulkan://0`.
    #[getter]
    fn uri(&self) -> &str {
        self.device.uri()
    }

    /// The handle of the CUDA stream that runs its work, or None on any other device.
    #[getter]
    fn stream(&self) -> Option<u64> {
        self.device.stream()
    }

    /// Has the work that is queued from now on run after all that is in another library's stream.
    fn wait_for_stream(&self, stream: &Bound<'_, PyAny>) -> Result<()> {
        let handle = crate::array::stream(stream)?;
        blocking(stream.py(), || self.device.wait_for_stream(handle))
    }

    /// Offers the functions of one of IREE's executable plugins to the modules that are loaded on
    /// it from now on. The file is native code: a shared library, or an embedded `.sos` file.
    fn load_executable_plugin(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        blocking(py, || halvik::load_executable_plugin(&self.device, &path))
    }

    /// A semaphore, which any device can wait for and signal.
    fn create_semaphore(&self, initial_value: u64) -> HalSemaphore {
        HalSemaphore(halvik::hal::Semaphore::new(initial_value))
    }

    /// Allocates in queue order. The buffer has its memory once the signal is reached.
    fn queue_alloca<'py>(
        &self,
        allocation_size: u64,
        wait_semaphores: &Bound<'py, PyAny>,
        signal_semaphores: &Bound<'py, PyAny>,
    ) -> Result<Bound<'py, HalBuffer>> {
        let py = wait_semaphores.py();
        let (wait, signal) = (fence_of(wait_semaphores)?, fence_of(signal_semaphores)?);
        let params = BufferParams::default();
        let buffer = blocking(py, || self.queue.alloca(&wait, &signal, params, allocation_size))?;
        Ok(HalBuffer::wrap(py, buffer)?)
    }

    /// Gives the memory of a buffer from `queue_alloca` back, in queue order.
    fn queue_dealloca(
        &self,
        buffer: &HalBuffer,
        wait_semaphores: &Bound<'_, PyAny>,
        signal_semaphores: &Bound<'_, PyAny>,
    ) -> Result<()> {
        let (wait, signal) = (fence_of(wait_semaphores)?, fence_of(signal_semaphores)?);
        blocking(wait_semaphores.py(), || self.queue.dealloca(&wait, &signal, &buffer.0))
    }

    /// Copies all of one buffer to the start of another.
    fn queue_copy(
        &self,
        source_buffer: &HalBuffer,
        target_buffer: &HalBuffer,
        wait_semaphores: &Bound<'_, PyAny>,
        signal_semaphores: &Bound<'_, PyAny>,
    ) -> Result<()> {
        let (source, target) = (source_buffer.on(&self.device)?, target_buffer.on(&self.device)?);
        if source.len() > target.len() {
            raise!(
                PyValueError,
                "the source's length must be less than or equal to the target's, but it has {} \
                 bytes and the target {}",
                source.len(),
                target.len()
            )
        }
        let (wait, signal) = (fence_of(wait_semaphores)?, fence_of(signal_semaphores)?);
        blocking(wait_semaphores.py(), || {
            self.queue.copy(&wait, &signal, &*source, target.range(0, source.len()))
        })
    }

    /// Runs a command buffer that has been ended, once. With None, it only waits and signals.
    fn queue_execute(
        &self,
        command_buffers: Option<&HalCommandBuffer>,
        wait_semaphores: &Bound<'_, PyAny>,
        signal_semaphores: &Bound<'_, PyAny>,
    ) -> Result<()> {
        let (wait, signal) = (fence_of(wait_semaphores)?, fence_of(signal_semaphores)?);
        blocking(wait_semaphores.py(), || match command_buffers {
            Some(commands) => self.queue.execute(&wait, &signal, &*commands.0.list.lock()?, &[]),
            None => self.queue.barrier(&wait, &signal),
        })
    }

    /// Starts to record its work: each `"queue"` operation, or each `"dispatch"` too. The trace goes
    /// to `file_path`, in the JSON format that Perfetto opens.
    #[pyo3(signature = (mode=None, file_path=None))]
    fn begin_profiling(&self, mode: Option<&str>, file_path: Option<PathBuf>) -> Result<()> {
        let mode = match mode {
            None | Some("queue") => ProfileMode::Queue,
            Some("dispatch" | "executable") => ProfileMode::Dispatch,
            Some(other) => {
                raise!(PyValueError, "unrecognized profiling mode {other:?}; use queue or dispatch")
            }
        };
        Ok(self.device.begin_profiling(mode, file_path.as_deref())?)
    }

    /// Writes the trace so far, and goes on recording.
    fn flush_profiling(&self, py: Python<'_>) -> Result<()> {
        blocking(py, || self.device.flush_profiling())
    }

    /// Stops recording, and writes the trace.
    fn end_profiling(&self, py: Python<'_>) -> Result<()> {
        blocking(py, || self.device.end_profiling().map(drop))
    }

    /// Raises NotImplementedError: no driver starts a capture tool.
    #[pyo3(signature = (provider, file_path=None, label=None))]
    fn begin_external_capture(
        &self,
        provider: &str,
        file_path: Option<PathBuf>,
        label: Option<&str>,
    ) -> Result<()> {
        let _ = (file_path, label);
        raise!(PyNotImplementedError, "no driver can start {provider:?}; use begin_profiling")
    }

    /// Raises NotImplementedError, as `begin_external_capture` does.
    fn end_external_capture(&self) -> Result<()> {
        raise!(PyNotImplementedError, "no driver can start a capture tool; use end_profiling")
    }

    /// A DLPack capsule, of the older form, of a view. The device is (1, 0), for host memory, or
    /// else this CUDA device.
    fn create_dlpack_capsule<'py>(
        &self,
        py: Python<'py>,
        buffer_view: &HalBufferView,
        device_type_code: i32,
        device_id: i32,
    ) -> Result<Bound<'py, PyCapsule>> {
        let wanted = (device_type_code, device_id);
        if wanted != CPU && Some(wanted) != self.device.info().dlpack_device {
            let uri = self.device.uri();
            raise!(
                PyValueError,
                "a view on {uri} can be exported to the CPU, {CPU:?}, but not to {wanted:?}"
            )
        }
        let tensor = buffer_view.tensor_on(&self.device)?;
        settle(py, &tensor)?;
        to_capsule(
            py,
            &tensor,
            Request::new(&tensor, None, Some(wanted))?,
            Copying::IfNeeded,
            false,
        )
    }

    /// A view of the tensor in a DLPack capsule. It shares that memory where it can.
    #[pyo3(signature = (capsule, *, memory_type=48, memory_access=3))]
    #[expect(clippy::wrong_self_convention, reason = "the name is IREE's")]
    fn from_dlpack_capsule<'py>(
        &self,
        capsule: &Bound<'py, PyAny>,
        memory_type: u32,
        memory_access: u16,
    ) -> Result<Bound<'py, HalBufferView>> {
        let mut tensor = from_capsule(&self.device, capsule, Copying::IfNeeded)?;
        if let Some(bytes) = tensor.view().buffer().export()? {
            let access = MemoryAccess::from_bits_truncate(memory_access);
            let buffer = self
                .device
                .allocator()
                .import(super::params(memory_type, 0).with_access(access), bytes)?;
            let view = BufferView::new(buffer, tensor.shape(), tensor.element_type())?;
            tensor = Tensor::from_view(&self.device, view)?;
        }
        Ok(HalBufferView::of_tensor(capsule.py(), tensor)?)
    }

    /// What the device says that it is, such as `DiscreteGpu`.
    #[getter]
    fn _kind(&self) -> String {
        format!("{:?}", self.device.info().kind)
    }

    fn __copy__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __deepcopy__(this: Py<Self>, memo: &Bound<'_, PyAny>) -> Py<Self> {
        let _ = memo;
        this
    }

    fn __repr__(&self) -> &str {
        self.device.driver().name()
    }
}
