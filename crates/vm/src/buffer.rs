//! `vm.buffer`: host bytes, either constant or mutable.

use std::ops::{Deref, DerefMut, Range};
use std::{fmt, ptr};

use halvik_base::{Result, bail, ensure, error};
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::{Object, SharedBytes, limits};

/// A fixed number of bytes in host memory: a module's constant, a string, or a program's scratch.
pub struct Buffer {
    length: usize,
    storage: Storage,
}

enum Storage {
    Constant(SharedBytes),
    Mutable(RwLock<Box<[u8]>>),
}

impl Object for Buffer {
    const TYPE_NAME: &'static str = "vm.buffer";
}

impl Buffer {
    /// A mutable buffer of zeros.
    pub fn zeroed(length: u64) -> Result<Self> {
        ensure!(
            length <= limits::BUFFER_BYTES as u64,
            ResourceExhausted,
            "a vm.buffer holds at most {} bytes, but {length} were asked for",
            limits::BUFFER_BYTES
        );
        let bytes = bytemuck::try_zeroed_vec::<u8>(length as usize).map_err(|()| {
            error!(ResourceExhausted, "no memory for a vm.buffer of {length} bytes")
        })?;
        Ok(bytes.into())
    }

    /// The number of bytes.
    pub fn len(&self) -> usize {
        self.length
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// The bytes in place, if the buffer is constant. A clone of them keeps them alive.
    #[doc(hidden)]
    pub fn constant(&self) -> Option<&SharedBytes> {
        match &self.storage {
            Storage::Constant(bytes) => Some(bytes),
            Storage::Mutable(_) => None,
        }
    }

    /// The bytes of either kind of buffer. Writers wait until the result is dropped.
    pub fn read(&self) -> impl Deref<Target = [u8]> + '_ {
        match &self.storage {
            Storage::Constant(bytes) => Reading::Constant(bytes),
            // Recursive, because one call may be handed the same buffer twice.
            Storage::Mutable(lock) => Reading::Mutable(lock.read_recursive()),
        }
    }

    /// The bytes, to change; an error if the buffer is constant. This waits for every other
    /// reader and writer, so the thread must not be one of them.
    pub fn write(&self) -> Result<impl DerefMut<Target = [u8]> + '_> {
        match &self.storage {
            Storage::Constant(_) => bail!(PermissionDenied, "cannot write to a constant vm.buffer"),
            Storage::Mutable(lock) => Ok(RwLockWriteGuard::map(lock.write(), |bytes| &mut **bytes)),
        }
    }

    /// The indices of `length` bytes from `offset` on, or an error if they aren't all there.
    #[doc(hidden)]
    pub fn range(&self, offset: u64, length: u64) -> Result<Range<usize>> {
        match offset.checked_add(length) {
            Some(end) if end <= self.length as u64 => Ok(offset as usize..end as usize),
            _ => bail!(
                OutOfRange,
                "{length} bytes at offset {offset} are outside a vm.buffer of {} bytes",
                self.length
            ),
        }
    }

    pub(crate) fn copy_to(
        &self,
        offset: u64,
        target: &Self,
        target_offset: u64,
        length: u64,
    ) -> Result<()> {
        let (from, to) = (self.range(offset, length)?, target.range(target_offset, length)?);
        if ptr::eq(self, target) {
            self.write()?.copy_within(from, to.start);
        } else if ptr::from_ref(self) < ptr::from_ref(target) {
            // Locks are taken in the order of their addresses, so opposite copies can't deadlock.
            let source = self.read();
            target.write()?[to].copy_from_slice(&source[from]);
        } else {
            let mut target = target.write()?;
            target[to].copy_from_slice(&self.read()[from]);
        }
        Ok(())
    }
}

/// Makes a constant buffer.
impl From<SharedBytes> for Buffer {
    fn from(bytes: SharedBytes) -> Self {
        Self { length: bytes.len(), storage: Storage::Constant(bytes) }
    }
}

/// Makes a mutable buffer.
impl From<Vec<u8>> for Buffer {
    fn from(bytes: Vec<u8>) -> Self {
        Self { length: bytes.len(), storage: Storage::Mutable(RwLock::new(bytes.into())) }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.constant().is_some() { "constant" } else { "mutable" };
        write!(f, "Buffer({} {kind} bytes)", self.length)
    }
}

enum Reading<'a> {
    Constant(&'a [u8]),
    Mutable(RwLockReadGuard<'a, Box<[u8]>>),
}

impl Deref for Reading<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Constant(bytes) => bytes,
            Self::Mutable(guard) => guard,
        }
    }
}
