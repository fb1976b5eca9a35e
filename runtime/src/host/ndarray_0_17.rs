//! The arrays of ndarray 0.17 as inputs, outputs and destinations.

use std::borrow::Cow;

use halvik_base::{Result, ensure, error};
use ndarray_0_17::{Array, ArrayBase, ArrayRef, ArrayView, ArrayViewMut, Data, DataMut, Dimension};

use super::destination::Source;
use super::input::Argument;
use super::output::Sealed;
use super::{Destination, Input, Output};
use crate::array::{check_element, zeroed};
use crate::{Element, Tensor, Value};

impl<'a, T: Element, D: Dimension> Input<'a> for ArrayView<'a, T, D> {
    fn into_argument(self) -> Argument<'a> {
        let bytes = match self.to_slice() {
            Some(elements) => Cow::Borrowed(bytemuck::cast_slice(elements)),
            None => {
                // A broadcast view can stand for more elements than memory holds.
                let mut bytes = Vec::new();
                if bytes.try_reserve_exact(self.len().saturating_mul(size_of::<T>())).is_err() {
                    let shape = self.shape();
                    let why =
                        error!(ResourceExhausted, "can't allocate an array of shape {shape:?}");
                    return Argument::invalid(why);
                }
                self.iter().for_each(|it| bytes.extend_from_slice(bytemuck::bytes_of(it)));
                Cow::Owned(bytes)
            }
        };
        Argument::host(self.shape(), T::TYPE, bytes)
    }
}

impl<'a, S: Data<Elem: Element>, D: Dimension> Input<'a> for &'a ArrayBase<S, D> {
    fn into_argument(self) -> Argument<'a> {
        self.view().into_argument()
    }
}

impl<'a, T: Element, D: Dimension> Input<'a> for &'a ArrayRef<T, D> {
    fn into_argument(self) -> Argument<'a> {
        self.view().into_argument()
    }
}

impl<T: Element, D: Dimension + 'static> Output for Array<T, D> {
    const SEALED: Sealed = Sealed;

    fn from_value(value: Value) -> Result<Self> {
        let tensor = value.as_tensor()?;
        let (view, found) = (tensor.view(), tensor.shape().len());
        let rank = D::NDIM.unwrap_or(found);
        ensure!(rank == found, InvalidArgument, "expected a tensor of rank {rank}, found {view}");
        let mut shape = D::zeros(rank);
        for (axis, &length) in tensor.shape().iter().enumerate() {
            shape[axis] = length.try_into().unwrap_or(usize::MAX);
        }
        Self::from_shape_vec(shape, tensor.to_vec()?)
            .map_err(|why| error!(OutOfRange, "ndarray can't hold a {view} tensor: {why}"))
    }
}

impl<T: Element, D: Dimension> Destination for &mut ArrayRef<T, D> {
    fn check(&self, tensor: &Tensor) -> Result<()> {
        check::<T>(self.shape(), tensor)
    }

    fn fill(&mut self, source: Source<'_>) -> Result<()> {
        if let Some(elements) = self.as_slice_mut() {
            return source.copy_to(elements);
        }
        let mut elements = zeroed(self.len() as u64)?;
        source.copy_to(&mut elements)?;
        std::iter::zip(self.iter_mut(), elements).for_each(|(place, element)| *place = element);
        Ok(())
    }
}

impl<S: DataMut<Elem: Element> + Send, D: Dimension> Destination for &mut ArrayBase<S, D> {
    fn check(&self, tensor: &Tensor) -> Result<()> {
        check::<S::Elem>(self.shape(), tensor)
    }

    fn fill(&mut self, source: Source<'_>) -> Result<()> {
        Destination::fill(&mut self.view_mut(), source)
    }
}

impl<T: Element, D: Dimension> Destination for ArrayViewMut<'_, T, D> {
    fn check(&self, tensor: &Tensor) -> Result<()> {
        check::<T>(self.shape(), tensor)
    }

    fn fill(&mut self, source: Source<'_>) -> Result<()> {
        Destination::fill(&mut &mut **self, source)
    }
}

fn check<T: Element>(shape: &[usize], tensor: &Tensor) -> Result<()> {
    check_element::<T>(tensor.element_type())?;
    ensure!(
        shape.iter().map(|&length| length as u64).eq(tensor.shape().iter().copied()),
        InvalidArgument,
        "the tensor is {}, but its destination has the shape {shape:?}",
        tensor.view()
    );
    Ok(())
}
