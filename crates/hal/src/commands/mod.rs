//! Commands: recording and validating them, and laying them out for a driver.

mod batch;
mod list;
mod operand;
mod recorder;

pub(crate) use batch::{Batch, BoundBatch, Located};
pub(crate) use list::CommandList;
pub(crate) use operand::Role;
pub use operand::{BufferRef, Workgroups};
pub(crate) use recorder::Recorder;
