//! A buffer seen as a tensor.

use std::fmt;

use halvik_base::{Result, ensure, error};
use smallvec::SmallVec;

use super::{Buffer, ElementType};

/// A buffer with a shape and an element type, dense and in row-major order. Cheap to clone.
///
/// It prints as its type: `2x3xf32`.
#[derive(Clone)]
pub struct BufferView {
    buffer: Buffer,
    shape: SmallVec<[u64; 5]>,
    element_type: ElementType,
    byte_length: u64,
}

impl BufferView {
    /// The greatest number of dimensions.
    pub const MAX_RANK: usize = 128;

    /// Views the start of `buffer`, which must be long enough.
    pub fn new(buffer: Buffer, shape: &[u64], element_type: ElementType) -> Result<Self> {
        let (rank, most) = (shape.len(), Self::MAX_RANK);
        ensure!(rank <= most, InvalidArgument, "a tensor has rank {rank}; the limit is {most}");
        let byte_length = element_type.dense_size(shape).ok_or_else(|| {
            error!(OutOfRange, "the size of a {element_type} tensor of shape {shape:?} overflows")
        })?;
        let view = Self { buffer, shape: shape.into(), element_type, byte_length };
        ensure!(
            byte_length <= view.buffer.len(),
            OutOfRange,
            "a {view} tensor takes {byte_length} bytes, but its buffer has {}",
            view.buffer.len()
        );
        Ok(view)
    }

    /// The buffer, which may be longer than the elements.
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// The dimensions, the outermost first. Empty for a scalar.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The type of the elements.
    pub fn element_type(&self) -> ElementType {
        self.element_type
    }

    /// The bytes that the elements take.
    pub fn byte_length(&self) -> u64 {
        self.byte_length
    }
}

impl fmt::Display for BufferView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shape.iter().try_for_each(|dim| write!(f, "{dim}x"))?;
        self.element_type.fmt(f)
    }
}

impl fmt::Debug for BufferView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BufferView({self}, {:?})", self.buffer)
    }
}
