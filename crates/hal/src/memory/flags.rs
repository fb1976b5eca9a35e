//! Memory types, usages and accesses. The values are IREE's, since compiled modules pass them.

use std::fmt;

use bitflags::{Flags, bitflags};

// In each set, a name for several bits comes before the names of its parts, so that it prints.
bitflags! {
    /// Where a buffer lives, and who can see it.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct MemoryType: u32 {
        /// Leaves the choice to the allocator.
        const OPTIMAL = 1;
        /// Near the host.
        const HOST_LOCAL = 1 << 6 | 1 << 2 | 1 << 1;
        /// Near the device.
        const DEVICE_LOCAL = 1 << 5 | 1 << 4;
        /// The host can map it.
        const HOST_VISIBLE = 1 << 1;
        /// A mapping needs no flush or invalidate.
        const HOST_COHERENT = 1 << 2;
        /// Host reads are cached.
        const HOST_CACHED = 1 << 3;
        /// The device can use it.
        const DEVICE_VISIBLE = 1 << 4;
    }

    /// What a buffer may be used for.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct BufferUsage: u32 {
        /// Either end of a transfer.
        const TRANSFER = 0b11;
        /// The source of a copy or a file write.
        const TRANSFER_SOURCE = 1;
        /// The target of a fill, update, copy or file read.
        const TRANSFER_TARGET = 1 << 1;
        /// Any use in a dispatch.
        const DISPATCH = 0b11_1111 << 8;
        /// The workgroup counts of an indirect dispatch.
        const DISPATCH_INDIRECT_PARAMETERS = 1 << 8;
        /// A uniform binding.
        const DISPATCH_UNIFORM_READ = 1 << 9;
        /// A storage binding.
        const DISPATCH_STORAGE = 0b11 << 10;
        /// A storage binding that is read.
        const DISPATCH_STORAGE_READ = 1 << 10;
        /// A storage binding that is written.
        const DISPATCH_STORAGE_WRITE = 1 << 11;
        /// A hint: it may be handed to another library.
        const SHARING_EXPORT = 1 << 16;
        /// A hint: each queue may have a copy of its own.
        const SHARING_REPLICATE = 1 << 17;
        /// A hint: several queues use it at once.
        const SHARING_CONCURRENT = 1 << 18;
        /// A hint: it never changes once it has been filled.
        const SHARING_IMMUTABLE = 1 << 19;
        /// Scoped mapping, with random access.
        const MAPPING = 1 << 27 | 1 << 24;
        /// Mapping for a while, during which the device leaves it alone.
        const MAPPING_SCOPED = 1 << 24;
        /// Mapping that lasts while the device uses it.
        const MAPPING_PERSISTENT = 1 << 25;
        /// A hint: mapping is wanted, but not needed.
        const MAPPING_OPTIONAL = 1 << 26;
        /// A hint: a mapping is accessed in any order.
        const MAPPING_ACCESS_RANDOM = 1 << 27;
        /// A hint: a mapping is written from start to end.
        const MAPPING_ACCESS_SEQUENTIAL_WRITE = 1 << 28;
        /// Transfers and storage bindings.
        const DEFAULT = Self::TRANSFER.bits() | Self::DISPATCH_STORAGE.bits();
    }

    /// What may be done with a buffer's contents.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct MemoryAccess: u16 {
        /// Anything.
        const ALL = 0b111;
        /// Writing without looking at what was there.
        const DISCARD_WRITE = 0b110;
        /// Reading.
        const READ = 1;
        /// Writing.
        const WRITE = 1 << 1;
        /// What was there is of no interest.
        const DISCARD = 1 << 2;
    }

    /// What an allocator could do with a buffer.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct BufferCompatibility: u32 {
        /// Allocate it.
        const ALLOCATABLE = 1;
        /// Make it over host memory.
        const IMPORTABLE = 1 << 1;
        /// Give out its host address.
        const EXPORTABLE = 1 << 2;
        /// Use it in transfers.
        const QUEUE_TRANSFER = 1 << 10;
        /// Use it in dispatches.
        const QUEUE_DISPATCH = 1 << 11;
        /// It would work, but slowly: mapping it copies.
        const LOW_PERFORMANCE = 1 << 20;
    }
}

macro_rules! display_by_name {
    ($($flags:ty),*) => {$(
        impl fmt::Display for $flags {
            /// Writes `A|B`, naming no bit twice.
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let (mut rest, mut names) = (*self, Vec::new());
                for flag in Self::FLAGS {
                    if rest.contains(*flag.value()) {
                        rest.remove(*flag.value());
                        names.push(flag.name());
                    }
                }
                f.write_str(&if names.is_empty() { "NONE".to_owned() } else { names.join("|") })
            }
        }
    )*};
}
display_by_name!(MemoryType, BufferUsage, MemoryAccess, BufferCompatibility);
