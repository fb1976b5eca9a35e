//! What functions take and return.

use halvik_base::{Result, bail};
use halvik_hal::{Buffer, Fence};
use halvik_vm as vm;

use crate::Tensor;

/// An argument or a result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Value {
    /// A 32-bit integer. Booleans and narrower integers travel as one too.
    I32(i32),
    /// A 64-bit integer.
    I64(i64),
    /// A 32-bit float.
    F32(f32),
    /// A 64-bit float.
    F64(f64),
    /// A tensor.
    Tensor(Tensor),
    /// Bytes with no shape, such as the storage for a result.
    Buffer(Buffer),
    /// A fence of the asynchronous calling convention.
    Fence(Fence),
    /// A list. The function gets a copy.
    List(Vec<Value>),
    /// Any other object of the VM.
    Object(vm::Ref),
    /// No object.
    Null,
}

impl Value {
    /// The tensor, or an error that says what this is instead.
    pub fn as_tensor(&self) -> Result<&Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            other => bail!(InvalidArgument, "expected a tensor, found {other:?}"),
        }
    }
}

macro_rules! value_from {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for Value {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(
    bool => I32, i32 => I32, i64 => I64, f32 => F32, f64 => F64,
    Tensor => Tensor, Buffer => Buffer, Fence => Fence, Vec<Value> => List
);

impl From<&Tensor> for Value {
    fn from(tensor: &Tensor) -> Self {
        Self::Tensor(tensor.clone())
    }
}
