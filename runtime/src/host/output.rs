//! What a call gives.

use halvik_base::{Result, bail, ensure};

use crate::{Array, Element, Tensor, Value};

/// No other crate can name this, which keeps them from implementing the traits.
pub struct Sealed;

/// A form in which a [`Call`](crate::Call) can return one result.
///
/// | Type | From |
/// |---|---|
/// | `Vec<T>` | A tensor of any shape, in row-major order |
/// | [`Array`]; `ndarray::ArrayD<T>`, or one of a fixed rank | A tensor, with its shape |
/// | `i32`, `i64`, `f32`, `f64`, `bool` | That number, or a tensor of one such element |
/// | [`Tensor`] | A tensor, which stays on its device |
/// | [`Value`] | Anything |
///
/// `T` is the tensor's [`Element`] type; integers may differ in sign.
#[diagnostic::on_unimplemented(note = "a result can be a `Vec`, an array, a `Tensor` or a number")]
pub trait Output: Sized + Send + 'static {
    #[doc(hidden)]
    const SEALED: Sealed;

    #[doc(hidden)]
    fn from_value(value: Value) -> Result<Self>;
}

/// A form for all of a call's results: one [`Output`], a tuple with one for each result, `()` for a
/// function that has none, or `Vec<Value>` for any number.
#[diagnostic::on_unimplemented(
    note = "a result can be a `Vec`, an array, a `Tensor` or a number; several are a tuple of those"
)]
pub trait Outputs: Sized + Send + 'static {
    #[doc(hidden)]
    const SEALED: Sealed;
    /// `None` if any number will do.
    #[doc(hidden)]
    const COUNT: Option<usize>;

    /// There are `COUNT` values.
    #[doc(hidden)]
    fn from_values(values: Vec<Value>) -> Result<Self>;
}

macro_rules! outputs {
    ($([$($generics:tt)*] $output:ty = |$value:ident| $convert:expr;)*) => {$(
        impl<$($generics)*> Output for $output {
            const SEALED: Sealed = Sealed;

            fn from_value($value: Value) -> Result<Self> {
                $convert
            }
        }
    )*};
}

outputs! {
    [] Value = |value| Ok(value);
    [] Tensor = |value| value.as_tensor().cloned();
    [] Array = |value| value.as_tensor()?.to_array();
    [T: Element] Vec<T> = |value| value.as_tensor()?.to_vec();
    [] i32 = |value| if let Value::I32(it) = value { Ok(it) } else { only_element(&value) };
    [] i64 = |value| if let Value::I64(it) = value { Ok(it) } else { only_element(&value) };
    [] f32 = |value| if let Value::F32(it) = value { Ok(it) } else { only_element(&value) };
    [] f64 = |value| if let Value::F64(it) = value { Ok(it) } else { only_element(&value) };
    [] bool = |value| match value {
        Value::I32(it) => Ok(it != 0),
        _ => only_element::<u8>(&value).map(|it| it != 0),
    };
}

fn only_element<T: Element>(value: &Value) -> Result<T> {
    let Value::Tensor(tensor) = value else {
        bail!(InvalidArgument, "expected one {}, found {value:?}", T::TYPE)
    };
    let is_one = tensor.shape().iter().all(|&dimension| dimension == 1);
    ensure!(is_one, InvalidArgument, "expected one {}, found {}", T::TYPE, tensor.view());
    Ok(tensor.to_vec()?[0])
}

impl Outputs for Vec<Value> {
    const SEALED: Sealed = Sealed;
    const COUNT: Option<usize> = None;

    fn from_values(values: Vec<Value>) -> Result<Self> {
        Ok(values)
    }
}

impl Outputs for () {
    const SEALED: Sealed = Sealed;
    const COUNT: Option<usize> = Some(0);

    fn from_values(_: Vec<Value>) -> Result<Self> {
        Ok(())
    }
}

impl<T: Output> Outputs for T {
    const SEALED: Sealed = Sealed;
    const COUNT: Option<usize> = Some(1);

    fn from_values(mut values: Vec<Value>) -> Result<Self> {
        take(&mut values, 0)
    }
}

fn take<T: Output>(values: &mut [Value], index: usize) -> Result<T> {
    T::from_value(std::mem::replace(&mut values[index], Value::Null))
        .map_err(|error| error.context(format_args!("result {index}")))
}

/// Calls a macro for each length of tuple, with its length and the name and index of each field.
macro_rules! for_tuples {
    ($each:ident) => {
        $each!(2: A 0, B 1);
        $each!(3: A 0, B 1, C 2);
        $each!(4: A 0, B 1, C 2, D 3);
        $each!(5: A 0, B 1, C 2, D 3, E 4);
        $each!(6: A 0, B 1, C 2, D 3, E 4, F 5);
        $each!(7: A 0, B 1, C 2, D 3, E 4, F 5, G 6);
        $each!(8: A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7);
    };
}
pub(super) use for_tuples;

macro_rules! tuple {
    ($count:literal: $($name:ident $index:tt),*) => {
        impl<$($name: Output),*> Outputs for ($($name),*) {
            const SEALED: Sealed = Sealed;
            const COUNT: Option<usize> = Some($count);

            fn from_values(mut values: Vec<Value>) -> Result<Self> {
                Ok(($(take(&mut values, $index)?),*))
            }
        }
    };
}

for_tuples!(tuple);
