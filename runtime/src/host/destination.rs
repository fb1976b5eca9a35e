//! The caller's own memory and tensors, as places for results.

use halvik_base::{Error, Result, ensure};
use halvik_hal::{Features, Fence, Timeout};
use smallvec::{SmallVec, smallvec};

use super::output::for_tuples;
use crate::array::check_element;
use crate::{Array, Element, Tensor, Value};

/// A place of yours that a tensor can be copied to.
///
/// | Type | Must have |
/// |---|---|
/// | `&mut [T]`, `&mut Vec<T>`, `&mut [T; N]` | The tensor's number of elements |
/// | `&mut ndarray::Array`, or a mutable view in any layout | Its shape |
/// | `&Tensor` | Its shape and device. The copy never leaves that device. |
#[diagnostic::on_unimplemented(note = "pass `&mut elements`, `&mut array` or `&tensor`")]
pub trait Destination: Send {
    /// Refuses a tensor that doesn't suit it.
    #[doc(hidden)]
    fn check(&self, tensor: &Tensor) -> Result<()>;

    /// Copies a checked tensor, wherever its bytes are.
    #[doc(hidden)]
    fn fill(&mut self, source: Source<'_>) -> Result<()>;

    /// The tensor that it is, unless it is host memory.
    #[doc(hidden)]
    fn tensor(&self) -> Option<&Tensor> {
        None
    }
}

/// Places for all of a call's results: one [`Destination`], or a tuple with one for each result.
#[diagnostic::on_unimplemented(
    note = "pass `&mut elements`, `&mut array` or `&tensor`; for several results, a tuple of those"
)]
pub trait Destinations: Send {
    #[doc(hidden)]
    const COUNT: usize;

    #[doc(hidden)]
    fn list(&mut self) -> List<'_>;
}

/// No other crate can name this or [`Source`], which seals the traits.
pub struct List<'a>(SmallVec<[&'a mut dyn Destination; 4]>);

/// A tensor, and its bytes if they have been brought to the host already.
pub struct Source<'a>(&'a Tensor, Option<&'a Array>);

impl<'a> Source<'a> {
    pub(crate) fn of(tensor: &'a Tensor) -> Self {
        Self(tensor, None)
    }

    pub(super) fn copy_to<T: Element>(&self, elements: &mut [T]) -> Result<()> {
        let target = bytemuck::cast_slice_mut(elements);
        match self.1 {
            Some(array) => target.copy_from_slice(array.bytes()),
            None => self.0.read_bytes(target)?,
        }
        Ok(())
    }
}

impl List<'_> {
    pub(crate) fn fill(&mut self, results: &mut [Value]) -> Result<()> {
        self.check(results)?;
        self.rescue(results)?.wait(Timeout::Never)?;
        std::iter::zip(&mut self.0, results)
            .try_for_each(|(place, result)| place.fill(Source::of(result.as_tensor()?)))
    }

    /// The same, but it blocks only for copies within host memory.
    pub(crate) async fn fill_async(&mut self, results: &mut [Value]) -> Result<()> {
        self.check(results)?;
        self.rescue(results)?.await?;
        for (place, result) in std::iter::zip(&mut self.0, results) {
            let result = result.as_tensor()?;
            if let Some(target) = place.tensor() {
                result.queue_copy(target)?.await?;
            } else if result.device().info().features.contains(Features::HOST_MEMORY) {
                result.ready().await?;
                place.fill(Source::of(result))?;
            } else {
                let array = result.read_async().await?;
                place.fill(Source(result, Some(&array)))?;
            }
        }
        Ok(())
    }

    /// Replaces with a copy each result that an earlier one's destination would overwrite, as a
    /// function may return its argument. Gives the end of the copying.
    fn rescue(&self, results: &mut [Value]) -> Result<Fence> {
        let mut copied = Fence::new();
        for (index, result) in results.iter_mut().enumerate() {
            let Value::Tensor(tensor) = result else { continue };
            let mut earlier = self.0.iter().take(index).filter_map(|place| place.tensor());
            if earlier.any(|it| it.view().buffer().shares_allocation(tensor.view().buffer())) {
                *tensor = tensor.duplicate()?;
                copied.extend(&tensor.ready());
            }
        }
        Ok(copied)
    }

    fn check(&self, results: &[Value]) -> Result<()> {
        std::iter::zip(&self.0, results).enumerate().try_for_each(|(index, (place, result))| {
            let checked = result.as_tensor().and_then(|result| place.check(result));
            checked.map_err(|error: Error| error.context(format_args!("result {index}")))
        })
    }
}

macro_rules! slices {
    ($([$($generics:tt)*] $elements:ty),*) => {$(
        impl<T: Element, $($generics)*> Destination for &mut $elements {
            fn check(&self, tensor: &Tensor) -> Result<()> {
                check_element::<T>(tensor.element_type())?;
                ensure!(
                    size_of_val(&self[..]) as u64 == tensor.view().byte_length(),
                    InvalidArgument,
                    "the tensor is {}, but its destination has {} elements",
                    tensor.view(),
                    self.len()
                );
                Ok(())
            }

            fn fill(&mut self, source: Source<'_>) -> Result<()> {
                source.copy_to(&mut self[..])
            }
        }
    )*};
}

slices!([] [T], [] Vec<T>, [const N: usize] [T; N]);

impl Destination for &Tensor {
    fn check(&self, tensor: &Tensor) -> Result<()> {
        ensure!(
            self.shape() == tensor.shape() && self.element_type().accepts(tensor.element_type()),
            InvalidArgument,
            "the tensor is {}, but its destination is {}",
            tensor.view(),
            self.view()
        );
        ensure!(
            self.device() == tensor.device(),
            InvalidArgument,
            "the tensor is on {}, but its destination is on another device ({})",
            tensor.device().uri(),
            self.device().uri()
        );
        Ok(())
    }

    fn fill(&mut self, source: Source<'_>) -> Result<()> {
        source.0.queue_copy(self)?.wait(Timeout::Never)
    }

    fn tensor(&self) -> Option<&Tensor> {
        Some(self)
    }
}

impl<T: Destination> Destinations for T {
    const COUNT: usize = 1;

    fn list(&mut self) -> List<'_> {
        List(smallvec![self as &mut dyn Destination])
    }
}

macro_rules! tuple {
    ($count:literal: $($name:ident $index:tt),*) => {
        impl<$($name: Destination),*> Destinations for ($($name),*) {
            const COUNT: usize = $count;

            fn list(&mut self) -> List<'_> {
                List(smallvec![$(&mut self.$index as &mut dyn Destination),*])
            }
        }
    };
}

for_tuples!(tuple);
