//! What a call takes.

use std::borrow::Cow;

use halvik_base::{Error, Result, error};
use halvik_hal::{Buffer, Device, ElementType, Fence};
use smallvec::SmallVec;

use crate::{Array, Element, Tensor, Value, ValueType};

/// An argument of a [`Call`](crate::Call).
///
/// | Type | Becomes |
/// |---|---|
/// | `&[T]`, `&Vec<T>`, `&[T; N]` | A tensor of one dimension |
/// | `([2, 3], &elements)`, `(shape_as_a_slice, &elements)` | A tensor of that shape, in row-major order |
/// | `&Array`; `&ndarray::Array`, or a view in any layout | A tensor of its shape |
/// | `i32`, `i64`, `f32`, `f64`, `bool` | That number, or a tensor of rank 0 where the function takes one |
/// | [`Tensor`], [`Value`], [`Buffer`], [`Fence`], or a reference to one | Itself, with no copy |
///
/// `T` is an [`Element`]. A tensor of booleans is one of `u8`s.
#[diagnostic::on_unimplemented(
    note = "pass `&elements`, `(shape, &elements)`, a number, or a reference to an array or tensor"
)]
pub trait Input<'a> {
    /// No other crate can name the result, which seals the trait.
    #[doc(hidden)]
    fn into_argument(self) -> Argument<'a>;
}

/// An input that has not reached the device yet.
pub struct Argument<'a>(Form<'a>);

type Shape = SmallVec<[u64; 5]>;

enum Form<'a> {
    Ready(Value),
    /// A number, and the type that it has as a tensor.
    Scalar(Value, ElementType, SmallVec<[u8; 8]>),
    Host(Shape, ElementType, Cow<'a, [u8]>),
    Invalid(Error),
}

impl<'a> Argument<'a> {
    pub(super) fn host<D: Dimension>(
        shape: &[D],
        element_type: ElementType,
        bytes: impl Into<Cow<'a, [u8]>>,
    ) -> Self {
        let shape = shape.iter().map(|&dimension| dimension.try_into().ok()).collect();
        Self(match shape {
            Some(shape) => Form::Host(shape, element_type, bytes.into()),
            None => Form::Invalid(error!(InvalidArgument, "a shape has a negative dimension")),
        })
    }

    #[cfg(feature = "ndarray-0_17")]
    pub(super) fn invalid(error: Error) -> Self {
        Self(Form::Invalid(error))
    }

    /// The value for a parameter of this kind.
    pub(crate) fn into_value(self, device: &Device, kind: Option<ValueType>) -> Result<Value> {
        match self.0 {
            Form::Scalar(_, element_type, bytes) if kind == Some(ValueType::Ref) => {
                Tensor::from_bytes(device, &[], element_type, &bytes).map(Value::Tensor)
            }
            Form::Ready(value) | Form::Scalar(value, ..) => Ok(value),
            Form::Host(shape, element_type, bytes) => {
                Tensor::from_bytes(device, &shape, element_type, &bytes).map(Value::Tensor)
            }
            Form::Invalid(error) => Err(error),
        }
    }

    /// The same, for one call only.
    pub(crate) fn into_temporary(self, device: &Device, kind: Option<ValueType>) -> Result<Value> {
        let is_ready = matches!(self.0, Form::Ready(_));
        Ok(match self.into_value(device, kind)? {
            Value::Tensor(copy) if !is_ready => copy.into_temporary().into(),
            value => value,
        })
    }

    /// Copies what it borrows: straight to `device`, if there is one.
    pub(crate) fn into_owned(self, device: Option<&Device>) -> Argument<'static> {
        Argument(match (self.0, device) {
            (host @ Form::Host(..), Some(device)) => {
                Self(host).into_temporary(device, None).map_or_else(Form::Invalid, Form::Ready)
            }
            (Form::Host(shape, element_type, bytes), None) => {
                Form::Host(shape, element_type, bytes.into_owned().into())
            }
            (Form::Ready(value), _) => Form::Ready(value),
            (Form::Scalar(value, element_type, bytes), _) => {
                Form::Scalar(value, element_type, bytes)
            }
            (Form::Invalid(error), _) => Form::Invalid(error),
        })
    }
}

impl<'a, 'longer: 'a> Input<'a> for Argument<'longer> {
    fn into_argument(self) -> Argument<'a> {
        self
    }
}

/// Any integer, so that a shape can be written with literals, lengths or another tensor's.
pub trait Dimension: Copy + TryInto<u64> {}

impl<D: Copy + TryInto<u64>> Dimension for D {}

macro_rules! slices {
    ($([$($generics:tt)*] $elements:ty),*) => {$(
        impl<'a, T: Element, $($generics)*> Input<'a> for &'a $elements {
            fn into_argument(self) -> Argument<'a> {
                ([self.len()], self).into_argument()
            }
        }

        impl<'a, T: Element, D: Dimension, const RANK: usize, $($generics)*> Input<'a>
            for ([D; RANK], &'a $elements)
        {
            fn into_argument(self) -> Argument<'a> {
                (&self.0[..], self.1).into_argument()
            }
        }

        impl<'a, T: Element, D: Dimension, $($generics)*> Input<'a> for (&[D], &'a $elements) {
            fn into_argument(self) -> Argument<'a> {
                Argument::host(self.0, T::TYPE, bytemuck::cast_slice(&self.1[..]))
            }
        }
    )*};
}

slices!([] [T], [] Vec<T>, [const N: usize] [T; N]);

impl<'a> Input<'a> for &'a Array {
    fn into_argument(self) -> Argument<'a> {
        Argument::host(self.shape(), self.element_type(), self.bytes())
    }
}

macro_rules! scalars {
    ($($scalar:ty = $name:ident),*) => {$(
        impl<'a> Input<'a> for $scalar {
            fn into_argument(self) -> Argument<'a> {
                let bytes = SmallVec::from_slice(bytemuck::bytes_of(&self));
                Argument(Form::Scalar(self.into(), ElementType::$name, bytes))
            }
        }
    )*};
}

scalars!(bool = BOOL, i32 = I32, i64 = I64, f32 = F32, f64 = F64);

macro_rules! handles {
    ($($handle:ty),*) => {$(
        impl<'a> Input<'a> for $handle {
            fn into_argument(self) -> Argument<'a> {
                Argument(Form::Ready(self.into()))
            }
        }

        impl<'a> Input<'a> for &$handle {
            fn into_argument(self) -> Argument<'a> {
                self.clone().into_argument()
            }
        }
    )*};
}

handles!(Value, Tensor, Buffer, Fence);
