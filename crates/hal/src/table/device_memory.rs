//! The calls that share a device's memory and streams with other libraries.

use std::ffi::c_void;
use std::ptr;

use halvik_base::{Result, ensure};
use halvik_driver_api::abi::HalvikDeviceMemory;
use halvik_driver_api::{Features, MemoryKind, Stream};

use super::callbacks::take_result;
use super::{CHECKED, RawBuffer};

/// The extension of an open device, which outlives this.
pub(crate) struct RawDeviceMemory {
    table: HalvikDeviceMemory,
    device: *mut c_void,
}

// SAFETY: the contract lets any thread use a driver and its handles, several at once.
unsafe impl Send for RawDeviceMemory {}
// SAFETY: as above.
unsafe impl Sync for RawDeviceMemory {}

impl RawDeviceMemory {
    /// `None` if the table isn't whole, or the device is not of the sort that may have one.
    ///
    /// # Safety
    /// `table` is that of `device`, which stays open for as long as the result is used.
    pub(super) unsafe fn new(
        table: HalvikDeviceMemory,
        device: *mut c_void,
        features: Features,
    ) -> Option<Self> {
        let _ = (table.import?, table.export_buffer?, table.wait_for_stream?, table.signal_stream?);
        let suits = features & (Features::IN_ORDER | Features::HOST_MEMORY) == Features::IN_ORDER;
        suits.then_some(Self { table, device })
    }

    pub(super) fn dlpack_device(&self) -> (i32, i32) {
        self.table.dlpack_device.into()
    }

    pub(crate) fn stream(&self) -> u64 {
        self.table.stream
    }

    /// # Safety
    /// `size` is at least 1, and the memory stays valid until the buffer is freed.
    pub(crate) unsafe fn import(&self, address: u64, size: u64) -> Result<(RawBuffer, MemoryKind)> {
        let import = self.table.import.expect(CHECKED);
        let (mut handle, mut offset, mut kind) = (ptr::null_mut(), 0, 0);
        // SAFETY: the device is open, and the caller vouches for the memory.
        unsafe {
            take_result(import(self.device, address, size, &mut handle, &mut offset, &mut kind))?;
        }
        ensure!(!handle.is_null(), Internal, "the driver gave a null buffer");
        Ok((RawBuffer { handle, offset, address: None }, MemoryKind::from_number(kind)))
    }

    /// The address of the bytes that `buffer` was asked for.
    ///
    /// # Safety
    /// `buffer` is this device's.
    pub(crate) unsafe fn export(&self, buffer: &RawBuffer) -> Result<u64> {
        let (export, mut address) = (self.table.export_buffer.expect(CHECKED), 0);
        // SAFETY: the device is open; the rest is the caller's promise.
        unsafe { take_result(export(self.device, buffer.handle, &mut address)) }?;
        Ok(address.wrapping_add(buffer.offset))
    }

    pub(crate) fn wait_for_stream(&self, stream: Stream) -> Result<()> {
        let wait = self.table.wait_for_stream.expect(CHECKED);
        // SAFETY: the device is open, and whoever made the `Stream` vouched for it.
        unsafe { take_result(wait(self.device, stream.handle())) }
    }

    pub(crate) fn signal_stream(&self, stream: Stream) -> Result<()> {
        let signal = self.table.signal_stream.expect(CHECKED);
        // SAFETY: as above.
        unsafe { take_result(signal(self.device, stream.handle())) }
    }
}
