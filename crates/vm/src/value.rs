//! The values that functions take and return.

use std::fmt;

use crate::{Object, Ref};

/// An argument, a result or an element of a list. The bytecode format has just these five kinds.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// A 32-bit integer. Booleans and narrower integers travel as one too.
    I32(i32),
    /// A 64-bit integer.
    I64(i64),
    /// A 32-bit float.
    F32(f32),
    /// A 64-bit float.
    F64(f64),
    /// An object, or null.
    Ref(Ref),
}

/// The kind of a [`Value`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ValueType {
    /// `i` in a calling convention.
    I32,
    /// `I` in a calling convention.
    I64,
    /// `f` in a calling convention.
    F32,
    /// `F` in a calling convention.
    F64,
    /// `r` in a calling convention.
    Ref,
}

impl Value {
    /// The null reference.
    pub const NULL: Self = Self::Ref(Ref::NULL);

    /// Which kind of value this is.
    #[inline]
    pub fn value_type(&self) -> ValueType {
        match self {
            Self::I32(_) => ValueType::I32,
            Self::I64(_) => ValueType::I64,
            Self::F32(_) => ValueType::F32,
            Self::F64(_) => ValueType::F64,
            Self::Ref(_) => ValueType::Ref,
        }
    }

    /// The object, if this refers to a `T`.
    pub fn downcast<T: Object>(&self) -> Option<&T> {
        match self {
            Self::Ref(reference) => reference.downcast(),
            _ => None,
        }
    }
}

macro_rules! value_from {
    ($($from:ty => $variant:ident),*) => {$(
        impl From<$from> for Value {
            #[inline]
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(bool => I32, i32 => I32, i64 => I64, f32 => F32, f64 => F64, Ref => Ref);

impl<T: Object> From<T> for Value {
    fn from(object: T) -> Self {
        Self::Ref(Ref::new(object))
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::Ref => "ref",
        })
    }
}
