//! Turns a function's results into Python's values.

use halvik::{Device, Value, bindings, vm};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyList, PyTuple};

use super::form::Form;
use crate::array::{DeviceArrayBase, dtype};
use crate::error::{Raised, Result};
use crate::hal::HalDevice;
use crate::object::to_python;
use crate::vm::lower;

pub struct Unpacker<'a, 'py> {
    pub py: Python<'py>,
    /// The function's devices, both ways.
    pub objects: &'a [Py<HalDevice>],
    pub devices: &'a [Device],
}

impl<'py> Unpacker<'_, 'py> {
    /// None, the one result, or a tuple of them.
    pub fn results(
        &self,
        mut values: Vec<Value>,
        forms: Option<&[Form]>,
    ) -> Result<Bound<'py, PyAny>> {
        let mut items = match forms {
            None if values.len() == 1 => return self.unpack(values.swap_remove(0), &Form::Any),
            None => self.items(values, std::iter::repeat(&Form::Any))?,
            // A lone structure's items are the function's results.
            Some([form @ (Form::List(_) | Form::Tuple(_) | Form::Dict(_))]) => {
                return self.structure(values, form);
            }
            Some(forms) => self.exactly(values, forms.iter())?,
        };
        Ok(match items.len() {
            0 => self.py.None().into_bound(self.py),
            1 => items.swap_remove(0),
            _ => PyTuple::new(self.py, items)?.into_any(),
        })
    }

    fn unpack(&self, value: Value, form: &Form) -> Result<Bound<'py, PyAny>> {
        match (value, form) {
            (Value::Tensor(tensor), Form::Any | Form::Array(_)) => {
                let shown_as = match *form {
                    Form::Array(element_type) => Some(dtype(self.py, element_type)?),
                    _ => None,
                };
                match self.objects.iter().find(|it| it.get().device == *tensor.device()) {
                    Some(device) => {
                        Ok(DeviceArrayBase::wrap(device.bind(self.py), tensor, true, shown_as)?)
                    }
                    None => {
                        Err(self.mismatch(format_args!("{tensor:?} is on none of its devices")))
                    }
                }
            }
            (value @ (Value::I32(_) | Value::I64(_)), Form::Integer(_))
            | (value @ (Value::F32(_) | Value::F64(_)), Form::Float(_))
            | (value, Form::Any) => Ok(to_python(self.py, &lower(value)?)?),
            (
                Value::Object(object),
                Form::List(_) | Form::Tuple(_) | Form::Dict(_) | Form::Each(_),
            ) => self.structure(self.read(object.get()?)?, form),
            (value, form) => Err(self.mismatch(format_args!("expected {form:?}, found {value:?}"))),
        }
    }

    pub fn read(&self, list: &vm::List) -> Result<Vec<Value>> {
        list.to_vec().iter().map(|item| Ok(bindings::shallow(item, self.devices)?)).collect()
    }

    fn structure(&self, values: Vec<Value>, form: &Form) -> Result<Bound<'py, PyAny>> {
        let py = self.py;
        Ok(match form {
            Form::List(forms) => PyList::new(py, self.exactly(values, forms.iter())?)?.into_any(),
            Form::Tuple(forms) => PyTuple::new(py, self.exactly(values, forms.iter())?)?.into_any(),
            Form::Dict(entries) => {
                let items = self.exactly(values, entries.iter().map(|it| &it.1))?;
                entries.iter().map(|it| &it.0).zip(items).into_py_dict(py)?.into_any()
            }
            Form::Each(form) => {
                PyList::new(py, self.items(values, std::iter::repeat(&**form))?)?.into_any()
            }
            other => return Err(self.mismatch(format_args!("expected {other:?}, found a list"))),
        })
    }

    fn exactly<'f>(
        &self,
        values: Vec<Value>,
        forms: impl ExactSizeIterator<Item = &'f Form>,
    ) -> Result<Vec<Bound<'py, PyAny>>> {
        match (values.len(), forms.len()) {
            (found, expected) if found == expected => self.items(values, forms),
            (found, expected) => {
                Err(self.mismatch(format_args!("mismatched return arity: {found} vs {expected}")))
            }
        }
    }

    fn items<'f>(
        &self,
        values: Vec<Value>,
        forms: impl Iterator<Item = &'f Form>,
    ) -> Result<Vec<Bound<'py, PyAny>>> {
        values.into_iter().zip(forms).map(|(value, form)| self.unpack(value, form)).collect()
    }

    fn mismatch(&self, why: std::fmt::Arguments<'_>) -> Raised {
        Raised::of_class(
            self.py,
            "ReturnError",
            &format!("Error processing function return: {why}"),
        )
    }
}
