//! Memory: allocating and importing it, and reaching it from the host.

mod allocator;
mod block;
mod buffer;
mod copy_on_write;
mod element;
mod flags;
mod host_bytes;
mod mapping;
mod mirror;
mod pool;
mod staging;
mod trimmer;
mod view;

pub use allocator::{Allocator, BufferParams};
pub(crate) use block::Block;
pub(crate) use buffer::{Allocation, subrange};
pub use buffer::{Buffer, WHOLE_BUFFER, WeakBuffer};
pub use copy_on_write::CopyWhen;
pub use element::{ElementKind, ElementType};
pub use flags::{BufferCompatibility, BufferUsage, MemoryAccess, MemoryType};
pub use host_bytes::HostBytes;
pub use mapping::{Mapping, MappingMode};
pub(crate) use mirror::{Mirrored, Mirrors, runs};
pub(crate) use pool::Pool;
pub use pool::{MemoryCounters, Statistics};
pub use view::BufferView;
