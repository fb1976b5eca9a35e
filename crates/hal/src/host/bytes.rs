//! Host memory together with whatever keeps it alive.

use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;

use halvik_base::{Result, bail, ensure, error};
use halvik_driver_api::{HostMemory, shared};

use crate::worklist;

/// As a length: from the offset to the end.
pub const WHOLE_BUFFER: u64 = u64::MAX;

/// Checks that a range lies inside `what`, which has `size` bytes, and returns its length.
pub(crate) fn subrange(offset: u64, length: u64, size: u64, what: &str) -> Result<u64> {
    let Some(rest) = size.checked_sub(offset) else {
        bail!(OutOfRange, "offset {offset} is past the end of {what} of {size} bytes")
    };
    ensure!(
        length <= rest || length == WHOLE_BUFFER,
        OutOfRange,
        "{length} bytes at offset {offset} run past the end of {what} of {size} bytes"
    );
    Ok(length.min(rest))
}

/// Zeroed bytes, or an error where `vec!` would abort.
pub(crate) fn zeroed_vec(length: u64) -> Result<Vec<u8>> {
    let bytes = length.try_into().ok().and_then(|it| bytemuck::try_zeroed_vec(it).ok());
    bytes.ok_or_else(|| error!(ResourceExhausted, "can't allocate {length} bytes of host memory"))
}

/// A run of host memory that devices and files can share. Clones refer to the same bytes, and the
/// last of them, which may be held by queued work, drops the owner. Work does that before it
/// signals, on whichever thread ends it; a panic in that drop goes no further.
///
/// Threads may read and write it at once. Bytes that they race on are then unspecified.
#[derive(Clone)]
pub struct HostBytes {
    pub(crate) memory: HostMemory,
    owner: Option<Arc<dyn Send + Sync>>,
    /// Whether nothing at all writes the bytes, so that a driver may have a reference to them.
    pub(crate) is_frozen: bool,
}

impl Drop for HostBytes {
    fn drop(&mut self) {
        // Unwinding through a queue operation would leave those who wait for it hanging.
        worklist::catch_panic(|| drop(self.owner.take()));
    }
}

impl HostBytes {
    /// The bytes of `owner`, which can't be written.
    pub fn read_only(owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        let owner = Arc::new(owner);
        let bytes = NonNull::from((*owner).as_ref());
        // SAFETY: the owner is never moved or borrowed again until it is dropped.
        let memory = unsafe { HostMemory::new(bytes.cast(), bytes.len(), false) };
        Self { memory, owner: Some(owner), is_frozen: true }
    }

    /// The bytes of `owner`, which can be written.
    pub fn writable(owner: impl AsMut<[u8]> + Send + Sync + 'static) -> Self {
        let mut owner = Arc::new(owner);
        let bytes = NonNull::from(Arc::get_mut(&mut owner).expect("not shared yet").as_mut());
        // SAFETY: the owner is never moved or borrowed again until it is dropped.
        unsafe { Self::from_memory(HostMemory::new(bytes.cast(), bytes.len(), true), owner) }
    }

    /// New writable memory, zeroed, at an address that 64 divides.
    pub fn zeroed(length: usize) -> Result<Self> {
        let padded = length.checked_add(63).and_then(|it| bytemuck::try_zeroed_vec::<u8>(it).ok());
        let bytes = Self::writable(padded.ok_or_else(|| {
            error!(ResourceExhausted, "can't allocate {length} bytes of host memory")
        })?);
        bytes.slice(bytes.address().align_offset(64) as u64, length as u64)
    }

    /// Memory that `owner` keeps alive.
    ///
    /// # Safety
    /// `memory` stays valid until `owner` is dropped. If it is writable, nothing holds a reference
    /// to it while it is written.
    pub unsafe fn from_memory(memory: HostMemory, owner: Arc<dyn Send + Sync>) -> Self {
        Self { memory, owner: Some(owner), is_frozen: false }
    }

    /// The number of bytes.
    pub fn len(&self) -> usize {
        self.memory.size()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether they can be written.
    pub fn is_writable(&self) -> bool {
        self.memory.is_writable()
    }

    /// The first byte, valid while this or a clone lives.
    pub fn address(&self) -> *mut u8 {
        self.memory.address().as_ptr()
    }

    /// Part of the same memory. A `length` of [`WHOLE_BUFFER`] is the rest.
    pub fn slice(&self, offset: u64, length: u64) -> Result<Self> {
        let memory = self.part(offset, length)?;
        Ok(Self { memory, owner: self.owner.clone(), is_frozen: self.is_frozen })
    }

    /// The same memory, which can't be written through the result.
    #[must_use]
    pub fn into_read_only(mut self) -> Self {
        // SAFETY: the same bytes and owner, with less access.
        self.memory = unsafe { HostMemory::new(self.memory.address(), self.len(), false) };
        self
    }

    /// Copies the bytes at `offset` to `target`.
    pub fn read(&self, offset: u64, target: &mut [u8]) -> Result<()> {
        let source = self.part(offset, target.len() as u64)?.address();
        // SAFETY: `part` checked the bounds.
        unsafe { shared::copy(source.as_ptr(), target.as_mut_ptr(), target.len()) };
        Ok(())
    }

    /// Copies `source` to `offset`.
    pub fn write(&self, offset: u64, source: &[u8]) -> Result<()> {
        self.check_writable()?;
        let target = self.part(offset, source.len() as u64)?.address();
        // SAFETY: `part` checked the bounds, and the memory is writable.
        unsafe { shared::copy(source.as_ptr(), target.as_ptr(), source.len()) };
        Ok(())
    }

    /// Fills all of it with the bytes at `offset` of `source`.
    pub(crate) fn copy_from(&self, source: &Self, offset: u64) -> Result<()> {
        self.check_writable()?;
        let source = source.part(offset, self.len() as u64)?.address();
        // SAFETY: `part` checked the bounds, and the memory is writable.
        unsafe { shared::copy(source.as_ptr(), self.address(), self.len()) };
        Ok(())
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        ensure!(self.is_writable(), PermissionDenied, "can't write host memory that is read-only");
        Ok(())
    }

    fn part(&self, offset: u64, length: u64) -> Result<HostMemory> {
        let length = subrange(offset, length, self.len() as u64, "host memory")?;
        // SAFETY: the part lies inside the memory, as `subrange` checked.
        unsafe {
            let address = self.memory.address().add(offset as usize);
            Ok(HostMemory::new(address, length as usize, self.is_writable()))
        }
    }
}

impl fmt::Debug for HostBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.memory.fmt(f)
    }
}
