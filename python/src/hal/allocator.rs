//! Making buffers.

use std::collections::BTreeMap;

use halvik::hal::{BufferParams, BufferUsage, BufferView, MemoryCounters, MemoryType};
use halvik::{Device, ElementType};
use pyo3::prelude::*;

use super::{HalBuffer, HalBufferView, HalDevice};
use crate::array::bytes_or_copy;
use crate::error::{Result, raise};
use crate::interpreter::{Borrowed, blocking};

/// Exactly what was asked for, with 0 as the default.
fn asked(memory_type: u32, usage: u32) -> BufferParams {
    let mut params = BufferParams::default();
    if memory_type != 0 {
        params.memory_type = MemoryType::from_bits_truncate(memory_type);
    }
    if usage != 0 {
        params.usage = BufferUsage::from_bits_truncate(usage);
    }
    params
}

/// That, for an array, which any kernel may bind in any way.
pub fn params(memory_type: u32, usage: u32) -> BufferParams {
    let mut params = asked(memory_type, usage);
    params.usage |= BufferUsage::TRANSFER | BufferUsage::DISPATCH;
    params
}

/// Makes a device's buffers. Freed memory is pooled, so a new buffer's contents are unspecified.
#[pyclass(frozen, module = "halvik")]
pub struct HalAllocator(pub Device);

impl HalAllocator {
    fn check_is_of(&self, device: &HalDevice) -> Result<()> {
        if self.0 != device.device {
            raise!(PyValueError, "the allocator belongs to another device ({})", self.0.uri())
        }
        Ok(())
    }

    fn counters(&self) -> [(&'static str, MemoryCounters); 2] {
        let statistics = self.0.allocator().statistics();
        [("host", statistics.host), ("device", statistics.device)]
    }
}

#[pymethods]
impl HalAllocator {
    /// A buffer of `allocation_size` bytes.
    fn allocate_buffer<'py>(
        &self,
        py: Python<'py>,
        memory_type: u32,
        allowed_usage: u32,
        allocation_size: u64,
    ) -> Result<Bound<'py, HalBuffer>> {
        let params = asked(memory_type, allowed_usage);
        let buffer = blocking(py, || self.0.allocator().allocate(params, allocation_size))?;
        Ok(HalBuffer::wrap(py, buffer)?)
    }

    /// A buffer with a copy of an object's bytes. With `element_type`, a view in the object's shape.
    #[pyo3(signature = (memory_type, allowed_usage, device, buffer, element_type=None))]
    fn allocate_buffer_copy<'py>(
        &self,
        memory_type: u32,
        allowed_usage: u32,
        device: &HalDevice,
        buffer: &Bound<'py, PyAny>,
        element_type: Option<u32>,
    ) -> Result<Bound<'py, PyAny>> {
        self.check_is_of(device)?;
        let (py, source) = (buffer.py(), bytes_or_copy(buffer)?);
        let params = asked(memory_type, allowed_usage);
        let copy = blocking(py, || self.0.allocator().allocate_with(params, source.as_ref()))?;
        Ok(match element_type.map(ElementType::from_code) {
            Some(element_type) => {
                // A NumPy scalar shows itself as a row of bytes.
                let shape = buffer.getattr("shape").and_then(|shape| shape.extract());
                let view =
                    BufferView::new(copy, &shape.unwrap_or_else(|_| source.shape()), element_type)?;
                HalBufferView::wrap(py, view)?.into_any()
            }
            None => HalBuffer::wrap(py, copy)?.into_any(),
        })
    }

    /// A buffer for transfers, with a copy of an object's bytes.
    fn allocate_host_staging_buffer_copy<'py>(
        &self,
        device: &HalDevice,
        initial_contents: &Bound<'py, PyAny>,
    ) -> Result<Bound<'py, PyAny>> {
        self.allocate_buffer_copy(0, BufferUsage::TRANSFER.bits(), device, initial_contents, None)
    }

    /// A buffer over an object's own bytes. The buffer and the work that uses it keep them alive.
    fn import_host_allocation<'py>(
        &self,
        buffer: &Bound<'py, PyAny>,
        memory_type: u32,
        allowed_usage: u32,
    ) -> Result<Bound<'py, HalBuffer>> {
        let (py, params) = (buffer.py(), asked(memory_type, allowed_usage));
        let bytes = Borrowed::new(buffer)?.hold(py)?.0.into_host_bytes();
        Ok(HalBuffer::wrap(py, blocking(py, || self.0.allocator().import(params, bytes))?)?)
    }

    /// The `BufferCompatibility` bits of a buffer of this sort and size.
    fn query_buffer_compatibility(
        &self,
        memory_type: u32,
        allowed_usage: u32,
        intended_usage: u32,
        allocation_size: u64,
    ) -> u32 {
        let params = asked(memory_type, allowed_usage & intended_usage);
        self.0.allocator().compatibility(params, allocation_size).bits()
    }

    /// Frees the memory that is kept for reuse.
    fn trim(&self, py: Python<'_>) {
        py.detach(|| self.0.allocator().trim());
    }

    /// True: every allocator counts.
    #[getter]
    fn has_statistics(&self) -> bool {
        true
    }

    /// The bytes allocated, freed and at their peak, for host-local buffers and for all others.
    #[getter]
    fn statistics(&self) -> BTreeMap<String, u64> {
        let entries = self.counters().map(|(place, it)| {
            [("peak", it.peak), ("allocated", it.allocated), ("freed", it.freed)]
                .map(|(name, bytes)| (format!("{place}_bytes_{name}"), bytes))
        });
        entries.into_iter().flatten().collect()
    }

    /// The statistics as text.
    #[getter]
    fn formatted_statistics(&self) -> String {
        let line = |(place, it): (&str, MemoryCounters)| {
            let (place, live) = (place.to_uppercase(), it.in_use());
            let MemoryCounters { peak, allocated, freed, .. } = it;
            format!(
                "{place:>6}_LOCAL: {peak:12}B peak / {allocated:12}B allocated / {freed:12}B freed / {live:12}B live\n"
            )
        };
        self.counters().map(line).concat()
    }
}
