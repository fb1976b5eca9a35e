//! Buffers, and views of them as tensors.

use std::borrow::Cow;
use std::sync::OnceLock;

use halvik::hal::{Buffer, BufferParams, BufferView, Features, MemoryType};
use halvik::vm::Ref;
use halvik::{Device, ElementType, Tensor, bindings};
use pyo3::prelude::*;

use super::{MappedMemory, settle};
use crate::error::{Result, raise};
use crate::interpreter::blocking;
use crate::object::{Cast, VmObject, VmRef};

/// `buffer` as one of `device`'s. Devices that work on host memory share theirs.
fn adopt<'a>(buffer: &'a Buffer, device: &Device) -> Result<Cow<'a, Buffer>> {
    if device.allocator().owns(buffer) {
        return Ok(Cow::Borrowed(buffer));
    }
    match buffer.export()?.filter(|_| device.info().features.contains(Features::HOST_MEMORY)) {
        Some(bytes) => {
            let params = BufferParams::new(buffer.memory_type(), buffer.usage());
            Ok(Cow::Owned(device.allocator().import(params.with_access(buffer.access()), bytes)?))
        }
        None => raise!(PyValueError, "{buffer:?} belongs to another device than {}", device.uri()),
    }
}

/// As IREE reports it, for which only host-local memory is coherent.
fn memory_type(buffer: &Buffer) -> MemoryType {
    let memory_type = buffer.memory_type();
    match memory_type.contains(MemoryType::HOST_LOCAL) {
        true => memory_type,
        false => memory_type - MemoryType::HOST_COHERENT,
    }
}

fn describe(buffer: &Buffer) -> String {
    format!(
        "{} bytes (at offset {} into {}), memory_type={}, allowed_access={}, allowed_usage={}",
        buffer.len(),
        buffer.offset(),
        buffer.allocation_size(),
        memory_type(buffer),
        buffer.access(),
        buffer.usage()
    )
}

/// An element type as IREE prints it: its bytes, the lowest first.
pub fn hex_code(element_type: ElementType) -> String {
    format!("{:#010x}", element_type.code().swap_bytes())
}

/// Bytes on a device.
#[pyclass(frozen, extends = VmObject, module = "halvik")]
pub struct HalBuffer(pub Buffer);

impl HalBuffer {
    pub fn wrap(py: Python<'_>, buffer: Buffer) -> PyResult<Bound<'_, Self>> {
        Bound::new(py, VmObject::with(bindings::from_buffer(buffer.clone()), Self(buffer)))
    }

    pub fn on(&self, device: &Device) -> Result<Cow<'_, Buffer>> {
        adopt(&self.0, device)
    }
}

#[pymethods]
impl HalBuffer {
    #[classattr]
    const _TYPE_NAME: &'static str = "hal.buffer";

    #[staticmethod]
    fn __iree_vm_cast__<'py>(py: Python<'py>, reference: &VmRef) -> Cast<'py, Self> {
        let object = &reference.0;
        bindings::as_buffer(object).map(|it| Self::wrap(py, it.clone())).transpose()
    }

    /// Its length in bytes.
    fn byte_length(&self) -> u64 {
        self.0.len()
    }

    /// Its `MemoryType` bits.
    fn memory_type(&self) -> u32 {
        memory_type(&self.0).bits()
    }

    /// Its `BufferUsage` bits.
    fn allowed_usage(&self) -> u32 {
        self.0.usage().bits()
    }

    /// Sets a range to zero, now. It doesn't wait for queued work.
    fn fill_zero(&self, py: Python<'_>, byte_offset: u64, byte_length: u64) -> Result<()> {
        const PIECE: u64 = 8 << 20;
        let range = self.0.subspan(byte_offset, byte_length)?;
        let zeros = vec![0; range.len().min(PIECE) as usize];
        let write = |at| range.write(at, &zeros[..PIECE.min(range.len() - at) as usize]);
        blocking(py, || (0..range.len()).step_by(PIECE as usize).try_for_each(write))
    }

    /// A view of it, with opaque elements of `element_size` bytes.
    fn create_view<'py>(
        &self,
        py: Python<'py>,
        shape: Vec<u64>,
        element_size: u32,
    ) -> Result<Bound<'py, HalBufferView>> {
        if !(1..=16).contains(&element_size) {
            raise!(PyValueError, "an element has 1 to 16 bytes, not {element_size}")
        }
        let view =
            BufferView::new(self.0.clone(), &shape, ElementType::from_code(element_size * 8));
        Ok(HalBufferView::wrap(py, view?)?)
    }

    /// Its bytes, for the host. It doesn't wait for queued work.
    fn map<'py>(&self, py: Python<'py>) -> Result<Bound<'py, MappedMemory>> {
        MappedMemory::of(py, &self.0)
    }

    fn __repr__(&self) -> String {
        format!("<HalBuffer {}>", describe(&self.0))
    }
}

/// A buffer with a shape and an element type, dense and in row-major order.
#[pyclass(frozen, extends = VmObject, module = "halvik")]
pub struct HalBufferView {
    view: BufferView,
    /// Set once its device is known, so that all arrays of the view share one order of work.
    tensor: OnceLock<Tensor>,
}

impl HalBufferView {
    pub fn of_object(object: Ref, view: BufferView) -> PyClassInitializer<Self> {
        VmObject::with(object, Self { view, tensor: OnceLock::new() })
    }

    pub fn wrap(py: Python<'_>, view: BufferView) -> PyResult<Bound<'_, Self>> {
        Bound::new(py, Self::of_object(bindings::from_view(view.clone()), view))
    }

    pub fn of_tensor(py: Python<'_>, tensor: Tensor) -> PyResult<Bound<'_, Self>> {
        let (object, view) = (bindings::from_view(tensor.view().clone()), tensor.view().clone());
        Bound::new(py, VmObject::with(object, Self { view, tensor: tensor.into() }))
    }

    pub fn buffer(&self) -> &Buffer {
        self.view.buffer()
    }

    pub fn tensor_on(&self, device: &Device) -> Result<Tensor> {
        if let Some(tensor) = self.tensor.get().filter(|tensor| tensor.device() == device) {
            return Ok(tensor.clone());
        }
        let view = |buffer| BufferView::new(buffer, self.view.shape(), self.view.element_type());
        Ok(match adopt(self.view.buffer(), device)? {
            Cow::Borrowed(_) => {
                let tensor = Tensor::from_view(device, self.view.clone())?;
                self.tensor.get_or_init(|| tensor).clone()
            }
            Cow::Owned(buffer) => {
                Python::attach(|py| self.settle(py))?;
                Tensor::from_view(device, view(buffer)?)?
            }
        })
    }

    fn settle(&self, py: Python<'_>) -> Result<()> {
        self.tensor.get().map_or(Ok(()), |tensor| settle(py, tensor))
    }
}

#[pymethods]
impl HalBufferView {
    #[classattr]
    const _TYPE_NAME: &'static str = "hal.buffer_view";

    #[staticmethod]
    fn __iree_vm_cast__<'py>(py: Python<'py>, reference: &VmRef) -> Cast<'py, Self> {
        let object = &reference.0;
        bindings::as_view(object)
            .map(|it| Bound::new(py, Self::of_object(object.clone(), it.clone())))
            .transpose()
    }

    #[new]
    fn new(
        buffer: &HalBuffer,
        shape: Vec<u64>,
        element_type: u32,
    ) -> Result<PyClassInitializer<Self>> {
        let view = BufferView::new(buffer.0.clone(), &shape, ElementType::from_code(element_type))?;
        Ok(Self::of_object(bindings::from_view(view.clone()), view))
    }

    /// Its buffer.
    fn get_buffer<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, HalBuffer>> {
        HalBuffer::wrap(py, self.view.buffer().clone())
    }

    /// Its buffer's bytes, for the host.
    fn map<'py>(&self, py: Python<'py>) -> Result<Bound<'py, MappedMemory>> {
        self.settle(py)?;
        MappedMemory::of(py, self.view.buffer())
    }

    /// Its dimensions.
    #[getter]
    fn shape(&self) -> &[u64] {
        self.view.shape()
    }

    /// The value of its `HalElementType`.
    #[getter]
    fn element_type(&self) -> u32 {
        self.view.element_type().code()
    }

    /// The bytes that its elements take.
    #[getter]
    fn byte_length(&self) -> u64 {
        self.view.byte_length()
    }

    fn __repr__(&self) -> String {
        let dims: Vec<_> = self.view.shape().iter().map(u64::to_string).collect();
        let (code, buffer) = (hex_code(self.view.element_type()), describe(self.view.buffer()));
        format!("<HalBufferView ({}), element_type={code}, {buffer}>", dims.join(", "))
    }
}
