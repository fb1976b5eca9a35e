//! Memory and streams of other libraries that use the same device.

use crate::abi;

/// Where a buffer's memory lies, on a device that shares it with other libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u32)]
pub enum MemoryKind {
    /// Only the device reaches it.
    Device = abi::HALVIK_MEMORY_DEVICE,
    /// Host memory that is locked in place, and that the device reaches at the same address.
    Pinned = abi::HALVIK_MEMORY_PINNED,
    /// It moves to whichever of the host and the device touches it.
    Managed = abi::HALVIK_MEMORY_MANAGED,
}

impl MemoryKind {
    /// The kind with this `HALVIK_MEMORY_*` value; one that this release lacks is `Device`.
    #[doc(hidden)]
    pub fn from_number(number: u32) -> Self {
        let known = [Self::Pinned, Self::Managed];
        known.into_iter().find(|kind| *kind as u32 == number).unwrap_or(Self::Device)
    }
}

/// Another library's memory, which stays valid until the buffer that is made of it is dropped.
#[derive(Debug)]
pub struct ForeignMemory {
    pub(crate) address: u64,
    pub(crate) size: u64,
}

impl ForeignMemory {
    /// The first byte, as the device's own API addresses it.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The number of bytes, at least 1.
    pub fn size(&self) -> u64 {
        self.size
    }
}

/// A queue of a device's own API, such as a `CUstream`. It owns nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream(u64);

impl Stream {
    /// Wraps a handle.
    ///
    /// # Safety
    /// Whenever the result is given to a device, `handle` is a live stream of that device's API.
    pub const unsafe fn from_handle(handle: u64) -> Self {
        Self(handle)
    }

    /// The handle.
    pub fn handle(self) -> u64 {
        self.0
    }
}
