//! How a command names memory, and what each use demands of it.

use halvik_base::{Result, ensure};
use halvik_driver_api::{BindingAccess, BindingInfo};

use crate::device::Core;
use crate::host::{Direction, WHOLE_BUFFER, subrange};
use crate::memory::{Allocation, Buffer, BufferUsage, MemoryAccess};

#[derive(Clone, Copy, Debug)]
pub(super) enum Target<'a> {
    Buffer(&'a Buffer),
    Slot(u32),
}

/// A range of a buffer, or of whatever buffer a slot of the binding table holds when the commands
/// are executed. A `&Buffer` converts to all of that buffer.
#[derive(Clone, Copy, Debug)]
pub struct BufferRef<'a> {
    pub(super) target: Target<'a>,
    pub(super) offset: u64,
    pub(super) length: u64,
}

impl BufferRef<'static> {
    /// A range of the buffer in a slot. Only a dispatch's binding may have [`WHOLE_BUFFER`] as its
    /// length.
    pub fn slot(slot: u32, offset: u64, length: u64) -> Self {
        Self { target: Target::Slot(slot), offset, length }
    }
}

impl Buffer {
    /// A range of the buffer, for a command. A `length` of [`WHOLE_BUFFER`] is the rest.
    pub fn range(&self, offset: u64, length: u64) -> BufferRef<'_> {
        BufferRef { target: Target::Buffer(self), offset, length }
    }
}

impl<'a> From<&'a Buffer> for BufferRef<'a> {
    fn from(buffer: &'a Buffer) -> Self {
        buffer.range(0, WHOLE_BUFFER)
    }
}

/// How many workgroups a dispatch runs, in x, y and z. A `[u32; 3]` converts to one.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Workgroups<'a> {
    /// These counts. If one is 0, nothing runs.
    Direct([u32; 3]),
    /// Three `u32` counts, read from the start of this range when the dispatch runs.
    Indirect(BufferRef<'a>),
}

impl From<[u32; 3]> for Workgroups<'_> {
    fn from(counts: [u32; 3]) -> Self {
        Self::Direct(counts)
    }
}

/// What a command does with a range.
#[derive(Clone, Copy)]
pub(crate) enum Role {
    Source,
    Target,
    /// The target of a fill with a pattern of this length.
    Fill(u8),
    WorkgroupCounts,
    Binding(BindingInfo),
}

impl Direction {
    /// The role of the device's side.
    pub(crate) fn role(self) -> Role {
        match self {
            Self::Upload => Role::Target,
            Self::Download => Role::Source,
        }
    }
}

impl Role {
    pub(crate) fn may_write(self) -> bool {
        match self {
            Self::Source | Self::WorkgroupCounts => false,
            Self::Binding(binding) => binding.access != BindingAccess::Read,
            Self::Target | Self::Fill(_) => true,
        }
    }

    /// Notes that `allocation` is to play it. True if that is copy-on-write and needs its copy.
    pub(crate) fn expect_on(self, allocation: &Allocation) -> bool {
        let is_unknown = matches!(self, Self::Binding(it) if it.access == BindingAccess::Unknown);
        self.may_write() && allocation.expect_write(!is_unknown)
    }

    /// Whether it is a shader's binding, which has a greatest length and reaches whole words, and
    /// `length` bytes at `offset` of `allocation` end in a word that is partly not ours.
    pub(crate) fn overruns(self, allocation: &Allocation, offset: u64, length: u64) -> bool {
        matches!(self, Self::Binding(binding) if binding.max_length != u64::MAX)
            && offset + length.next_multiple_of(4) > allocation.size
            && allocation.ends_inside_a_word()
    }

    /// Checks that a range of `buffer` can play this role on `core`, and returns its length.
    pub(crate) fn check(
        self,
        core: &Core,
        buffer: &Buffer,
        offset: u64,
        length: u64,
    ) -> Result<u64> {
        use {BufferUsage as Usage, MemoryAccess as Access};
        const READABLE: Usage = Usage::DISPATCH_STORAGE_READ.union(Usage::DISPATCH_UNIFORM_READ);
        let (usage, access, purpose) = match self {
            Self::Source => (Usage::TRANSFER_SOURCE, Access::READ, "the source of a transfer"),
            Self::Target | Self::Fill(_) => {
                (Usage::TRANSFER_TARGET, Access::WRITE, "the target of a transfer")
            }
            Self::WorkgroupCounts => {
                (Usage::DISPATCH_INDIRECT_PARAMETERS, Access::READ, "an indirect dispatch")
            }
            Self::Binding(binding) => match binding.access {
                BindingAccess::Read => (READABLE, Access::READ, "a binding that is read"),
                BindingAccess::Write => {
                    (Usage::DISPATCH_STORAGE_WRITE, Access::WRITE, "a binding that is written")
                }
                _ => (READABLE | Usage::DISPATCH_STORAGE_WRITE, Access::empty(), "a binding"),
            },
        };
        let owner = &*buffer.allocation.core;
        let is_foreign = !std::ptr::eq(core, owner);
        if is_foreign && !core.is_peer(owner) {
            core.check_owns(owner, "the buffer")?;
        }
        buffer.check_usage(usage, purpose)?;
        buffer.check_access(access, purpose)?;
        let length = subrange(offset, length, buffer.len(), "a buffer")?;
        if length > 0 {
            // A kernel needs an aligned address; the rest of the contract speaks of offsets.
            // A peer's buffer gets a stand-in, whose own start suits both.
            let start = match self {
                _ if is_foreign => buffer.offset,
                Self::Binding(_) => buffer.start(),
                _ => buffer.driver_offset(),
            };
            self.check_start(start + offset)?;
            // So does an import that a kernel would overrun, and a buffer that may be copied.
            if buffer.is_copy_on_write()
                || self.overruns(&buffer.allocation, buffer.offset + offset, length)
            {
                self.check_start(buffer.offset + offset)?;
            }
        }
        self.check_length(length)?;
        Ok(length)
    }

    fn check_start(self, start: u64) -> Result<()> {
        let (alignment, demand) = match self {
            Self::Source | Self::Target => return Ok(()),
            Self::Fill(pattern) => (pattern.into(), "the length of its pattern"),
            Self::WorkgroupCounts => (4, "as workgroup counts must be"),
            Self::Binding(binding) => (
                binding.alignment.into(),
                "as this device needs; in a compiled module, raise the alignment with \
                 --iree-stream-resource-min-offset-alignment",
            ),
        };
        let past = start % alignment;
        ensure!(
            past == 0,
            InvalidArgument,
            "the range starts {past} bytes past a boundary, but must be aligned to {alignment} \
             bytes, {demand}"
        );
        Ok(())
    }

    pub(super) fn check_length(self, length: u64) -> Result<()> {
        match self {
            Self::Fill(pattern) => ensure!(
                length.is_multiple_of(pattern.into()),
                InvalidArgument,
                "the length is {length} bytes, but must be aligned to the pattern of {pattern}"
            ),
            Self::Binding(BindingInfo { min_length, max_length, .. }) => {
                ensure!(
                    length >= min_length,
                    OutOfRange,
                    "it has {length} bytes, but the kernel needs at least {min_length}"
                );
                ensure!(
                    length <= max_length,
                    OutOfRange,
                    "it has {length} bytes, but this device binds at most {max_length}"
                );
            }
            Self::Source | Self::Target | Self::WorkgroupCounts => {}
        }
        Ok(())
    }
}
