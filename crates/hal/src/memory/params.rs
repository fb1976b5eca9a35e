//! What sort of buffer is asked for, and what is granted.

use super::{BufferUsage, MemoryAccess, MemoryType};
use crate::device::Core;

pub(crate) const ANY_MAPPING: BufferUsage =
    BufferUsage::MAPPING_SCOPED.union(BufferUsage::MAPPING_PERSISTENT);

/// What sort of buffer is wanted. The default is device-local, for transfers and storage bindings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BufferParams {
    /// Where it lives.
    pub memory_type: MemoryType,
    /// What it may be used for.
    pub usage: BufferUsage,
    /// What may be done with its contents.
    pub access: MemoryAccess,
}

impl BufferParams {
    /// A buffer that can be read and written.
    pub const fn new(memory_type: MemoryType, usage: BufferUsage) -> Self {
        Self { memory_type, usage, access: MemoryAccess::ALL }
    }

    /// The same, with another access.
    #[must_use]
    pub const fn with_access(self, access: MemoryAccess) -> Self {
        Self { access, ..self }
    }

    pub(crate) fn is_host_local(self) -> bool {
        self.memory_type.contains(MemoryType::HOST_LOCAL)
    }

    pub(crate) fn is_pinned_on(self, core: &Core) -> bool {
        self.is_host_local() && core.info.has_pinned_memory
    }

    /// What the buffer really gets, given whether the host can reach its memory.
    pub(crate) fn granted(mut self, host_reaches: bool) -> Self {
        self.memory_type.remove(MemoryType::OPTIMAL);
        self.memory_type.insert(match self.is_host_local() {
            true => MemoryType::DEVICE_VISIBLE,
            false => MemoryType::DEVICE_LOCAL,
        });
        if host_reaches {
            self.usage |= BufferUsage::MAPPING | BufferUsage::MAPPING_PERSISTENT;
            self.memory_type |= MemoryType::HOST_COHERENT;
        } else {
            self.memory_type -= MemoryType::HOST_COHERENT;
        }
        if self.usage.intersects(ANY_MAPPING) {
            self.memory_type |= MemoryType::HOST_VISIBLE;
        }
        self
    }
}

impl Default for BufferParams {
    fn default() -> Self {
        Self::new(MemoryType::DEVICE_LOCAL, BufferUsage::DEFAULT)
    }
}
