//! Host memory, file I/O on it, and shadow copies of a device's memory.

mod bytes;
pub(crate) mod disk;
mod pieces;
mod shadow;

pub use bytes::{HostBytes, WHOLE_BUFFER};
pub(crate) use bytes::{subrange, zeroed_vec};
pub(crate) use pieces::{Direction, in_pieces, runs};
pub(crate) use shadow::{
    DeviceMemory, RangeUse, ShadowUses, ShadowView, Shadows, keep_shadows_current,
};
