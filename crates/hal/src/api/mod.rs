//! The handles through which a program makes buffers and queues work.

mod allocator;
mod command_buffer;
mod device;
mod device_memory;
mod imports;
mod queue;

pub use allocator::Allocator;
pub use command_buffer::{CommandBuffer, CommandBufferMode};
pub use device::Device;
pub use device_memory::DevicePointer;
pub use queue::Queue;
