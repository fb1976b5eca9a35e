//! Command buffers of transfers.

use std::sync::Arc;

use halvik::Device;
use halvik::hal::{CommandBuffer, CommandBufferMode, WHOLE_BUFFER};
use halvik::vm::{Object, Ref};
use pyo3::prelude::*;

use super::{HalBuffer, HalDevice};
use crate::array::bytes_or_copy;
use crate::error::{Result, raise};
use crate::interpreter::{Lock, blocking};
use crate::object::{Cast, VmObject, VmRef};

pub struct Shared {
    pub list: Lock<CommandBuffer>,
    device: Device,
}

/// A command buffer as lists hold it. Programs record their own, of another type.
#[derive(Clone)]
pub struct Commands(Arc<Shared>);

impl Object for Commands {
    const TYPE_NAME: &'static str = "python.command_buffer";
}

/// Transfers, to be run once and in order by `HalDevice.queue_execute`.
#[pyclass(frozen, extends = VmObject, module = "halvik")]
pub struct HalCommandBuffer(pub Arc<Shared>);

impl HalCommandBuffer {
    pub fn of_object(object: Ref, commands: Commands) -> PyClassInitializer<Self> {
        VmObject::with(object, Self(commands.0))
    }

    fn record(
        &self,
        py: Python<'_>,
        end: bool,
        command: impl FnOnce(&mut CommandBuffer) -> halvik::Result<()> + Send,
    ) -> Result<()> {
        blocking(py, || {
            let mut list = self.0.list.lock()?;
            command(&mut list)?;
            // Python has no way to ask for one.
            if end { list.end() } else { list.barrier() }
        })
    }
}

#[pymethods]
impl HalCommandBuffer {
    #[classattr]
    const _TYPE_NAME: &'static str = Commands::TYPE_NAME;

    #[staticmethod]
    fn __iree_vm_cast__<'py>(py: Python<'py>, reference: &VmRef) -> Cast<'py, Self> {
        let object = &reference.0;
        object
            .downcast::<Commands>()
            .map(|it| Bound::new(py, Self::of_object(object.clone(), it.clone())))
            .transpose()
    }

    #[new]
    #[pyo3(signature = (device, binding_capacity=0, begin=true))]
    fn new(
        device: &HalDevice,
        binding_capacity: u32,
        begin: bool,
    ) -> Result<PyClassInitializer<Self>> {
        let mut list =
            CommandBuffer::new(&device.device, CommandBufferMode::OneShot, binding_capacity);
        if begin {
            list.begin()?;
        }
        let list = Lock::new("command buffer", list);
        let commands = Commands(Arc::new(Shared { list, device: device.device.clone() }));
        Ok(Self::of_object(Ref::new(commands.clone()), commands))
    }

    /// Starts recording, if it was made with `begin=False`.
    fn begin(&self, py: Python<'_>) -> Result<()> {
        blocking(py, || self.0.list.lock()?.begin())
    }

    /// Ends recording.
    fn end(&self, py: Python<'_>) -> Result<()> {
        self.record(py, true, |_| Ok(()))
    }

    /// Records a copy. Without a `length`, the two buffers must be equally long.
    #[pyo3(signature = (source_buffer, target_buffer, source_offset=0, target_offset=0, length=None, end=false))]
    fn copy(
        &self,
        source_buffer: &Bound<'_, HalBuffer>,
        target_buffer: &HalBuffer,
        source_offset: u64,
        target_offset: u64,
        length: Option<u64>,
        end: bool,
    ) -> Result<()> {
        let device = &self.0.device;
        let (source, target) = (source_buffer.get().on(device)?, target_buffer.on(device)?);
        if length.is_none() && source.len() != target.len() {
            let (source, target) = (source.len(), target.len());
            raise!(PyValueError, "the buffers have {source} and {target} bytes, so give a length")
        }
        let length = length.unwrap_or(source.len());
        self.record(source_buffer.py(), end, |list| {
            list.copy(source.range(source_offset, length), target.range(target_offset, length))
        })
    }

    /// Records a fill with a pattern of 1, 2, 4 or 8 bytes. Without a `length`, it runs to the end.
    #[pyo3(signature = (target_buffer, pattern, target_offset=0, length=None, end=false))]
    fn fill(
        &self,
        target_buffer: &HalBuffer,
        pattern: &Bound<'_, PyAny>,
        target_offset: u64,
        length: Option<u64>,
        end: bool,
    ) -> Result<()> {
        let (target, bytes) = (target_buffer.on(&self.0.device)?, bytes_or_copy(pattern)?);
        self.record(pattern.py(), end, |list| {
            list.fill(target.range(target_offset, length.unwrap_or(WHOLE_BUFFER)), bytes.as_ref())
        })
    }
}
