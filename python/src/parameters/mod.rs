//! Weights that a program loads by name.

mod entry;
mod index;

pub use entry::{FileHandle, ParameterIndexEntry};
pub use index::{ParameterIndex, ParameterProvider, warn};
