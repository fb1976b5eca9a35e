//! Commands: recording and validating them, and laying them out for a driver.

mod batch;
mod command_buffer;
mod list;
mod operand;
mod peers;

pub(crate) use batch::{Batch, Bound, Direction};
pub use command_buffer::{CommandBuffer, CommandBufferMode};
pub(crate) use list::{CommandList, Recorder};
pub(crate) use operand::Role;
pub use operand::{BufferRef, Workgroups};
pub(crate) use peers::Peers;
