//! Turns Python's values into a function's arguments.

use halvik::dlpack::Copying;
use halvik::hal::ElementKind;
use halvik::{Device, ElementType, Tensor, Value, bindings};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyFloat, PyInt, PyList, PyTuple};

use super::form::Form;
use crate::array::{DeviceArrayBase, dense, from_object, is_ndarray, upload};
use crate::error::{Raised, Result, is_interrupt, raise, show};
use crate::hal::{HalBuffer, HalBufferView, settle};
use crate::object::object_of;

/// A list can hold itself.
const MOST_NESTING: usize = 64;

#[derive(Clone, Copy)]
pub struct Packer<'a> {
    /// Where host data is put.
    home: Option<&'a Device>,
    /// The other devices whose arrays can stay where they are.
    others: &'a [Device],
    depth: usize,
}

impl<'a> Packer<'a> {
    pub fn new(home: Option<&'a Device>, others: &'a [Device]) -> Self {
        Self { home, others, depth: 0 }
    }

    /// Packs it, and says in an error which argument it is.
    pub fn argument(self, index: usize, value: &Bound<'_, PyAny>, form: &Form) -> Result<Value> {
        self.pack(value, form).map_err(|Raised(cause)| {
            let py = value.py();
            if !cause.is_instance_of::<PyValueError>(py) && !cause.is_instance_of::<PyTypeError>(py)
            {
                return Raised(cause);
            }
            let text = format!("argument {index}: {}", cause.value(py));
            Raised::of_class(py, "ArgumentError", &text)
        })
    }

    pub fn pack(self, value: &Bound<'_, PyAny>, form: &Form) -> Result<Value> {
        match form {
            Form::Any => self.any(value),
            Form::Object => self.object(value),
            Form::Integer(element_type) => integer(value, *element_type),
            Form::Float(element_type) => float(value, *element_type),
            Form::Array(element_type) => match self.on_a_device(value)? {
                Some(tensor) => Ok(tensor.into()),
                None if is_on_cuda(value)? => self.object(value),
                None => self.upload(&dense(value, Some(*element_type))?),
            },
            Form::List(forms) | Form::Tuple(forms) => {
                if value.len().ok() != Some(forms.len()) {
                    raise!(
                        PyValueError,
                        "expected a sequence with {} values. got: {}",
                        forms.len(),
                        show(value)
                    )
                }
                self.list(value.try_iter()?.zip(forms).map(|(item, form)| Ok((item?, form))))
            }
            Form::Each(form) => self.list(value.try_iter()?.map(|item| Ok((item?, &**form)))),
            Form::Dict(entries) => {
                if value.len().ok() != Some(entries.len()) {
                    raise!(
                        PyValueError,
                        "expected a dict with {} values. got: {}",
                        entries.len(),
                        show(value)
                    )
                }
                self.list(entries.iter().map(|(key, form)| match value.get_item(key) {
                    Ok(item) => Ok((item, form)),
                    Err(_) => {
                        raise!(PyValueError, "could not get item '{key}' from: {}", show(value))
                    }
                }))
            }
        }
    }

    fn any(self, value: &Bound<'_, PyAny>) -> Result<Value> {
        if value.is_instance_of::<PyInt>() {
            integer(value, ElementType::I64)
        } else if value.is_exact_instance_of::<PyFloat>() {
            float(value, ElementType::F64)
        } else {
            self.object(value)
        }
    }

    fn object(self, value: &Bound<'_, PyAny>) -> Result<Value> {
        let py = value.py();
        // Always copied: a program may keep or write its argument, and whether NumPy's memory could
        // be shared is down to the luck of its address.
        if is_ndarray(value)? {
            return self.upload(value);
        }
        if let Some(tensor) = self.on_a_device(value)? {
            Ok(tensor.into())
        } else if value.is_none() {
            Ok(Value::Null)
        } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
            self.list(value.try_iter()?.map(|item| Ok((item?, &Form::Any))))
        } else if let Ok(dict) = value.cast::<PyDict>() {
            let keys = dict.keys();
            keys.sort()?;
            self.list(keys.iter().map(|key| Ok((value.get_item(key)?, &Form::Any))))
        } else if let (Ok(buffer), Some(home)) = (value.cast::<HalBuffer>(), self.home) {
            let buffer = buffer.get();
            Ok(buffer.on(self.owner_of(&buffer.0).unwrap_or(home))?.into_owned().into())
        } else if let Some(object) = object_of(value)? {
            Ok(bindings::shallow(&object.into(), self.others)?)
        } else if value.is_instance_of::<PyCapsule>()
            || value.hasattr(intern!(py, "__dlpack__"))?
            || is_on_cuda(value)?
        {
            match from_object(self.home()?, value, Copying::IfNeeded) {
                // Such as a type that its library only hands to NumPy.
                Err(refused) if !is_interrupt(py, &refused.0) && value.hasattr("__array__")? => {
                    self.upload(value).map_err(|_| refused)
                }
                imported => Ok(imported?.into()),
            }
        } else if value.hasattr(intern!(py, "__array__"))?
            || value.hasattr("__array_interface__")?
        {
            self.upload(value)
        } else {
            raise!(
                PyValueError,
                "expected an array, a list or an object of the VM, found {}",
                show(value)
            )
        }
    }

    fn home(self) -> Result<&'a Device> {
        match self.home {
            Some(device) => Ok(device),
            None => raise!(PyValueError, "an array needs a device, but the context has none"),
        }
    }

    fn owner_of(self, buffer: &halvik::hal::Buffer) -> Option<&'a Device> {
        self.home.into_iter().chain(self.others).find(|device| device.allocator().owns(buffer))
    }

    fn upload(self, value: &Bound<'_, PyAny>) -> Result<Value> {
        Ok(upload(self.home()?, value, None)?.into_temporary().into())
    }

    /// A `DeviceArray` or `HalBufferView`, on one of the function's devices.
    fn on_a_device(self, value: &Bound<'_, PyAny>) -> Result<Option<Tensor>> {
        if let Ok(array) = value.cast::<DeviceArrayBase>() {
            let (array, tensor) = (array.get(), &array.get().tensor);
            if self.home.is_none() || self.owner_of(tensor.view().buffer()).is_some() {
                return Ok(Some(tensor.clone()));
            }
            let (py, home) = (value.py(), self.home()?);
            settle(py, tensor)?;
            return match HalBufferView::of_tensor(py, tensor.clone())?.get().tensor_on(home) {
                Ok(shared) => Ok(Some(shared)),
                Err(_) if array.implicit => Ok(Some(upload(home, value, None)?)),
                Err(_) => raise!(
                    PyValueError,
                    "the array is on {}, but the function runs on {}; copy it with \
                     asdevicearray(device, array.to_host())",
                    tensor.device().uri(),
                    home.uri()
                ),
            };
        }
        match (value.cast::<HalBufferView>(), self.home) {
            (Ok(view), Some(home)) => {
                view.get().tensor_on(self.owner_of(view.get().buffer()).unwrap_or(home)).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn list<'py, 'f>(
        self,
        items: impl Iterator<Item = Result<(Bound<'py, PyAny>, &'f Form)>>,
    ) -> Result<Value> {
        if self.depth == MOST_NESTING {
            raise!(PyValueError, "its lists nest over {MOST_NESTING} deep")
        }
        let inner = Self { depth: self.depth + 1, ..self };
        let items = items.map(|item| item.and_then(|(item, form)| inner.pack(&item, form)));
        Ok(Value::List(items.collect::<Result<_>>()?))
    }
}

fn is_on_cuda(value: &Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(!is_ndarray(value)? && value.hasattr(intern!(value.py(), "__cuda_array_interface__"))?)
}

/// An integer must fit. A NumPy scalar that is unsigned may use the sign bit of a signless type.
fn integer(value: &Bound<'_, PyAny>, element_type: ElementType) -> Result<Value> {
    let kind = || value.getattr("dtype").and_then(|it| it.getattr("kind")?.extract::<char>()).ok();
    let number = match value.extract::<i128>() {
        Ok(number) => number,
        Err(error) if is_interrupt(value.py(), &error) => return Err(error.into()),
        Err(_) if kind() == Some('b') => value.is_truthy()?.into(),
        Err(_) if value.is_instance_of::<PyInt>() => i128::MAX,
        Err(_) => {
            raise!(PyValueError, "expected an integer ({element_type}), found {}", show(value))
        }
    };
    let half = 1_i128 << (element_type.bits() - 1);
    let range = match element_type.kind() {
        ElementKind::Bool => 0..2,
        ElementKind::Unsigned => 0..2 * half,
        ElementKind::Signless if number >= half && kind() == Some('u') => 0..2 * half,
        _ => -half..half,
    };
    if !range.contains(&number) {
        let (least, most) = (range.start, range.end - 1);
        raise!(
            PyValueError,
            "{} doesn't fit in {element_type}, which holds {least} to {most}",
            show(value)
        )
    }
    Ok(if element_type.bits() > 32 { Value::I64(number as i64) } else { Value::I32(number as i32) })
}

fn float(value: &Bound<'_, PyAny>, element_type: ElementType) -> Result<Value> {
    match value.extract::<f64>() {
        Ok(number) if element_type == ElementType::F64 => Ok(Value::F64(number)),
        Ok(number) if (number as f32).is_finite() == number.is_finite() => {
            Ok(Value::F32(number as f32))
        }
        Ok(_) => raise!(PyValueError, "{} doesn't fit in {element_type}", show(value)),
        Err(error) if is_interrupt(value.py(), &error) => Err(error.into()),
        Err(_) => raise!(PyValueError, "expected a number ({element_type}), found {}", show(value)),
    }
}
