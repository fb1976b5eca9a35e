//! Moves elements between NumPy and a device.

use std::borrow::Cow;

use halvik::hal::{Buffer, BufferParams, BufferView, Features};
use halvik::{Device, ElementType, Tensor};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use super::dtype::dtype;
use super::ndarray::{Dense, filled, over};
use crate::error::{Result, raise};
use crate::interpreter::{Borrowed, Memory, blocking, call_python};

/// Up to this many bytes are copied in less time than another thread would need to take the GIL.
const BRIEF: usize = 16 << 10;

pub fn asarray(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
    static ASARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    ASARRAY.import(py, "numpy", "asarray")
}

/// Anything that NumPy takes, as a row-major array in this machine's byte order.
pub fn dense<'py>(
    value: &Bound<'py, PyAny>,
    dtype: Option<ElementType>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = value.py();
    let asarray = asarray(py)?;
    let wanted = dtype.map(|it| super::dtype::dtype(py, it)).transpose()?;
    let array = call_python(asarray, (value, wanted, "C"), None)?;
    let found = array.getattr(intern!(py, "dtype"))?;
    match found.getattr(intern!(py, "isnative"))?.is_truthy()? {
        true => Ok(array),
        false => {
            call_python(asarray, (array, found.call_method1("newbyteorder", ("=",))?, "C"), None)
        }
    }
}

/// An object's bytes, for a caller that copies them anyway, so that a strided array will do too.
pub fn bytes_or_copy(object: &Bound<'_, PyAny>) -> PyResult<Borrowed> {
    Borrowed::new(object).or_else(|error| match object.hasattr("__array__")? {
        true => Borrowed::new(&dense(object, None)?),
        false => Err(error),
    })
}

/// Copies anything that NumPy takes to a new buffer. With no `params` it goes as a Rust program's
/// input does, which on a GPU is in the call's own submission.
pub fn upload(
    device: &Device,
    value: &Bound<'_, PyAny>,
    params: Option<BufferParams>,
) -> Result<Tensor> {
    let is_host = device.info().features.contains(Features::HOST_MEMORY);
    with_elements(value, |shape, element_type, elements| {
        let bytes = &*pack(elements, element_type.bits() as usize);
        let copy = || match params {
            None => Tensor::from_bytes(device, shape, element_type, bytes),
            Some(params) => {
                let buffer = device.allocator().allocate_with(params, bytes)?;
                Tensor::from_view(device, BufferView::new(buffer, shape, element_type)?)
            }
        };
        if is_host && bytes.len() <= BRIEF { Ok(copy()?) } else { blocking(value.py(), copy) }
    })
}

/// Replaces the elements of `view` with those of an array of its shape and type.
pub fn overwrite(view: &BufferView, value: &Bound<'_, PyAny>) -> Result<()> {
    let value = dense(value, Some(view.element_type()))?;
    with_elements(&value, |_, _, elements| {
        // The view's width, since NumPy has one dtype for booleans of a bit and of a byte.
        let bytes = pack(elements, view.element_type().bits() as usize);
        blocking(value.py(), || view.buffer().write(0, &bytes))
    })
}

fn with_elements<T>(
    value: &Bound<'_, PyAny>,
    take: impl FnOnce(&[u64], ElementType, &[u8]) -> Result<T>,
) -> Result<T> {
    let converted;
    let mut array = Dense::of(value)?;
    let mut elements = array.as_ref().map(Dense::elements).transpose()?.flatten();
    if elements.is_none() {
        converted = dense(value, None)?;
        array = Dense::of(&converted)?;
        elements = array.as_ref().map(Dense::elements).transpose()?.flatten();
    }
    match (array, elements) {
        (Some(array), Some((element_type, bytes))) => take(&array.shape, element_type, bytes),
        (array, _) => {
            let dtype = array.map(|it| it.dtype.to_string()).unwrap_or_default();
            raise!(PyValueError, "could not map dtype {dtype} to an element type")
        }
    }
}

/// The elements of `view`, whose work is done: its own memory where the host can reach that and
/// `copy` is false, and otherwise a copy.
pub fn download<'py>(py: Python<'py>, view: &BufferView, copy: bool) -> Result<Bound<'py, PyAny>> {
    let (dtype, bits) = (dtype(py, view.element_type())?, view.element_type().bits() as usize);
    let (buffer, length) = (view.buffer(), view.byte_length());
    let bytes = match buffer.export()? {
        Some(bytes) if !copy && bits >= 8 => bytes,
        _ if bits >= 8 => blocking(py, || filled(length, |target| buffer.read(0, target)))?,
        _ => blocking(py, || unpack(buffer, view.shape(), bits))?,
    };
    let memory = Bound::new(py, Memory::new(Some(bytes)))?;
    Ok(over(memory, view.shape(), dtype, bits.div_ceil(8) as u64)?)
}

/// Whether [`download`] can do without a copy.
pub fn is_shared(view: &BufferView) -> bool {
    view.element_type().bits() >= 8 && matches!(view.buffer().export(), Ok(Some(_)))
}

/// NumPy gives each narrow element a byte, and a device packs them, low bits first.
fn pack(elements: &[u8], bits: usize) -> Cow<'_, [u8]> {
    if bits >= 8 {
        return elements.into();
    }
    let mut packed = vec![0; (elements.len() * bits).div_ceil(8)];
    for at in 0..elements.len() * bits {
        packed[at / 8] |= (elements[at / bits] >> (at % bits) & 1) << (at % 8);
    }
    packed.into()
}

fn unpack(buffer: &Buffer, shape: &[u64], bits: usize) -> halvik::Result<halvik::hal::HostBytes> {
    let packed = buffer.to_vec()?;
    filled(shape.iter().fold(1, |all, &dim| dim.wrapping_mul(all)), |elements| {
        for at in 0..elements.len() * bits {
            elements[at / bits] |= (packed[at / 8] >> (at % 8) & 1) << (at % bits);
        }
        Ok(())
    })
}
