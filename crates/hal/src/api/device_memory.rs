//! Sharing a device's memory and streams with other libraries that use it.

use std::fmt;
use std::sync::Arc;

use halvik_base::{Result, ensure};
use halvik_driver_api::Stream;

use super::{Allocator, Device};
use crate::memory::{Block, Buffer, BufferParams, Storage};

impl Device {
    /// The handle of the stream that runs its work, if it
    /// [shares memory](crate::DeviceInfo::dlpack_device). It is valid while the device is open.
    pub fn stream(&self) -> Option<u64> {
        self.core().raw.device_memory().ok().map(|it| it.stream())
    }

    /// Has the work that is queued from now on run after all that is in `stream` now. It doesn't
    /// block.
    pub fn wait_for_stream(&self, stream: Stream) -> Result<()> {
        self.check_alive()?;
        let waits = self.core().raw.device_memory().and_then(|it| it.wait_for_stream(stream));
        waits.map_err(|error| error.context(self.uri()))
    }

    /// Has later work in `stream` run after the device's work so far, and after the streams that it
    /// waits for. It doesn't block, and doesn't cover work that a semaphore still holds back.
    pub fn signal_stream(&self, stream: Stream) -> Result<()> {
        self.check_alive()?;
        let signals = self.core().raw.device_memory().and_then(|it| it.signal_stream(stream));
        signals.map_err(|error| error.context(self.uri()))
    }
}

impl Allocator {
    /// Makes a buffer that shares `size` bytes of another library's memory on the device. It never
    /// copies. The buffer and its work keep `owner` alive, and any thread may drop that.
    ///
    /// # Safety
    /// The memory stays valid until `owner` is dropped. It can be written, unless `params` allow
    /// only reading.
    pub unsafe fn import_pointer(
        &self,
        params: BufferParams,
        address: u64,
        size: u64,
        owner: impl Send + Sync + 'static,
    ) -> Result<Buffer> {
        if size == 0 {
            return self.allocate(params, 0);
        }
        ensure!(
            address != 0 && address.checked_add(size).is_some(),
            InvalidArgument,
            "there can't be {size} bytes at address {address:#x}"
        );
        // SAFETY: the caller's promise.
        let block = unsafe { Block::import_pointer(&self.0, address, size, Box::new(owner)) };
        let block =
            block.map_err(|it| it.context(format_args!("can't import to {}", self.0.uri)))?;
        Ok(Buffer::new(&self.0, params.granted(false), size, Storage::Fixed(block)))
    }
}

impl Buffer {
    /// Its address, for another library that uses the device. That memory is never reused, and is
    /// freed only when the other library's work on it is done.
    ///
    /// It waits for no work; see [`Device::signal_stream`].
    pub fn export_pointer(&self) -> Result<DevicePointer> {
        self.allocation.core.queue.check_alive()?;
        let block = self.writable_block()?;
        let start = block.export_pointer();
        let start = start.map_err(|error| error.context(format_args!("can't export {self:?}")))?;
        Ok(DevicePointer { address: start.wrapping_add(self.offset), block })
    }
}

/// A buffer's address on its device. It keeps that memory alive, even past a dealloca.
#[derive(Clone)]
pub struct DevicePointer {
    address: u64,
    block: Arc<Block>,
}

impl DevicePointer {
    /// The first byte, as the device's own API addresses it.
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl fmt::Debug for DevicePointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DevicePointer({:#x} on {})", self.address, self.block.core.uri)
    }
}
