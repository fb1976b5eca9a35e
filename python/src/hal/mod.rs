//! Devices, their memory and their queues.

mod allocator;
mod buffer;
mod commands;
mod device;
mod mapping;
mod notifier;
mod sync;

pub use allocator::{HalAllocator, params};
pub use buffer::{HalBuffer, HalBufferView, hex_code};
pub use commands::HalCommandBuffer;
pub use device::HalDevice;
pub use mapping::MappedMemory;
pub use notifier::{Notifier, Watch};
pub use sync::{HalFence, HalSemaphore, settle};
