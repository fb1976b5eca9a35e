//! Exchanges that stay in the memory of a device that shares it, such as a CUDA GPU.

use halvik_base::{Result, bail, ensure};
use halvik_hal::{
    Buffer, BufferParams, BufferView, Device, Fence, MemoryAccess, MemoryKind, MemoryType,
    Semaphore, Stream, Timeout,
};

use super::managed::{CUDA, CUDA_HOST, CUDA_MANAGED};
use super::{Copying, Layout, ManagedTensor, device_of};
use crate::tensor::{self, Tensor};

/// What will use a tensor that is handed over in a device's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Consumer {
    /// Later work in this stream.
    Stream(Stream),
    /// The host, at once, as it can with pinned or managed memory.
    Host,
    /// Work that the caller orders after the device's [stream](Device::stream).
    Unordered,
}

/// Whether `device` uses in place the memory that has this DLPack device type and number.
pub fn shares(device: &Device, place: (i32, i32)) -> bool {
    device.info().dlpack_device.is_some_and(|own| {
        own == place || own.0 == CUDA && [CUDA_HOST, CUDA_MANAGED].contains(&place.0)
    })
}

/// A buffer with the elements of `source`, which `device` [`shares`].
pub(super) fn import(
    device: &Device,
    source: ManagedTensor,
    params: BufferParams,
    copying: Copying,
) -> Result<Buffer> {
    let (layout, obstacle) = (source.layout.clone(), source.obstacle());
    if let (Copying::Never, Some(why)) = (copying, &obstacle) {
        bail!(FailedPrecondition, "the tensor requires a copy, because {why}")
    }
    if let Some(stream) = source.stream.filter(|_| layout.span > 0) {
        device.wait_for_stream(stream)?;
    }
    let (allocator, foreign) = (device.allocator(), source.into_buffer(device)?);
    if copying != Copying::Always && obstacle.is_none() {
        return Ok(foreign);
    }
    if !layout.is_dense() {
        // A device has no command that gathers, so the host does.
        return allocator.allocate_with(params, &layout.gather(&foreign.to_vec()?)?);
    }
    if !params.access.contains(MemoryAccess::WRITE) {
        // Nor can a command fill a read-only buffer.
        return allocator.allocate_with(params, &foreign.to_vec()?);
    }
    let (copy, done) = (allocator.allocate(params, foreign.len())?, Semaphore::new(0).at(1));
    device.queue().copy(&Fence::new(), &done, &foreign, &copy)?;
    // The producer may change its memory as soon as this returns.
    done.wait(Timeout::Never).map(|()| copy)
}

impl Tensor {
    /// DLPack's device type and number for its memory. That is [`device_of`] its device, unless the
    /// memory is CUDA's pinned or managed memory.
    pub fn dlpack_device(&self) -> (i32, i32) {
        match (device_of(self.device()), self.view().buffer().memory_kind()) {
            ((CUDA, _), MemoryKind::Pinned) => (CUDA_HOST, 0),
            ((CUDA, _), MemoryKind::Managed) => (CUDA_MANAGED, 0),
            (place, _) => place,
        }
    }

    /// Hands it to another library that uses its device, without moving it to the host. `place` is
    /// its [`dlpack_device`](Self::dlpack_device), or [`device_of`] its device.
    ///
    /// It waits for the work that was queued on the tensor, so that a failure is an error here and
    /// not wrong elements there; [`Consumer::Unordered`] only waits until that work is in the
    /// device's stream. What another library still has to do to an imported tensor is put before
    /// the consumer's stream, with no wait.
    pub fn to_dlpack_on(
        &self,
        place: (i32, i32),
        copying: Copying,
        consumer: Consumer,
    ) -> Result<ManagedTensor> {
        let (device, own) = (self.device(), self.dlpack_device());
        ensure!(
            device.info().dlpack_device.is_some_and(|it| place == it || place == own),
            Unimplemented,
            "a tensor on {} can't be exported to DLPack's device {place:?}",
            device.uri()
        );
        let layout = Layout::dense(self.shape(), self.element_type())?;
        let tensor = if copying == Copying::Always { self.copy_for(place)? } else { self.clone() };
        let (buffer, ready) = (tensor.view().buffer(), tensor.ready());
        if !ready.is_reached()? && (consumer != Consumer::Unordered || !device.has_queued(&ready)) {
            ready.wait(Timeout::Never)?;
        }
        let pointer = buffer.export_pointer()?;
        match consumer {
            _ if layout.span == 0 => {}
            Consumer::Stream(stream) => device.signal_stream(stream)?,
            // A read of imported memory goes through the device's stream, after all that it awaits.
            Consumer::Host => buffer.read(0, &mut [0])?,
            Consumer::Unordered => {}
        }
        let is_writable = buffer.access().contains(MemoryAccess::WRITE);
        Ok(ManagedTensor::at(pointer, place, layout, is_writable, copying == Copying::Always))
    }

    fn copy_for(&self, place: (i32, i32)) -> Result<Self> {
        let mut params = tensor::params();
        match place.0 {
            CUDA_HOST => params.memory_type = MemoryType::HOST_LOCAL,
            CUDA_MANAGED => bail!(
                Unimplemented,
                "a copy can't be made in managed memory; ask for one on DLPack's device {:?}",
                device_of(self.device())
            ),
            _ => {}
        }
        let buffer = self.device().allocator().allocate(params, self.view().byte_length())?;
        let view = BufferView::new(buffer, self.shape(), self.element_type())?;
        let copy = Self::from_view(self.device(), view)?;
        self.queue_copy(&copy).map(|_| copy)
    }
}
