//! Python's functions, called by a program.
//!
//! The VM holds only their places in a list that its `VmContext` shows to the garbage collector. So
//! a callback may refer to its own context.

use std::sync::Arc;

use halvik::vm::{Call, NativeModule, Signature, ValueType};
use halvik::{Code, Error, Tensor};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pyo3::{PyTraverseError, PyVisit};

use super::lower_settled;
use crate::call::Packer;
use crate::error::{self, Result, raise};
use crate::hal::{HalBufferView, HalDevice};
use crate::interpreter::call_python;
use crate::object::to_python;

/// Locked only with the GIL, and never while Python runs.
#[derive(Clone, Default)]
pub struct Callbacks(Arc<Mutex<Vec<Py<PyAny>>>>);

/// Some of a context's callbacks.
pub struct Functions {
    all: Callbacks,
    first: usize,
    /// Where an array that one returns is put.
    device: Option<Py<HalDevice>>,
}

impl Callbacks {
    pub fn add(&self, functions: Vec<Py<PyAny>>, device: Option<Py<HalDevice>>) -> Functions {
        let mut all = self.0.lock();
        let first = all.len();
        all.extend(functions);
        Functions { all: self.clone(), first, device }
    }

    pub fn traverse(&self, visit: &PyVisit<'_>) -> std::result::Result<(), PyTraverseError> {
        self.0.try_lock().map_or(Ok(()), |all| all.iter().try_for_each(|it| visit.call(it)))
    }
}

impl Functions {
    fn call(
        &self,
        index: usize,
        call: impl FnOnce(Bound<'_, PyAny>) -> Result<()>,
    ) -> halvik::Result<()> {
        let outcome = Python::try_attach(|py| {
            let function = self.all.0.lock()[self.first + index].bind(py).clone();
            call(function).map_err(|raised| error::from_callback(py, raised.0))
        });
        outcome.unwrap_or_else(|| Err(Error::new(Code::Cancelled, "Python is shutting down")))
    }

    /// Hands a trace to the first of them.
    pub fn trace(&self, key: &str, tensors: &[Tensor]) -> halvik::Result<()> {
        self.call(0, |function| {
            let views =
                tensors.iter().map(|it| HalBufferView::of_tensor(function.py(), it.clone()));
            let views = views.collect::<PyResult<Vec<_>>>()?;
            Ok(call_python(&function, (key, views), None).map(drop)?)
        })
    }
}

pub fn module(name: &str, exports: &[(String, String)]) -> Result<NativeModule<Functions>> {
    let mut module = NativeModule::builder(name, 0);
    for (index, (name, text)) in exports.iter().enumerate() {
        let signature = Signature::parse(text)?;
        if signature.is_variadic() {
            raise!(PyValueError, "a function in Python can't be variadic, as {text:?} is")
        }
        module = module.function(name, text, move |functions: &mut Functions, call| {
            functions.call(index, |function| run(&function, functions, signature.results(), call))
        });
    }
    Ok(module.build()?)
}

fn run(
    function: &Bound<'_, PyAny>,
    functions: &Functions,
    kinds: &[ValueType],
    call: &mut Call<'_>,
) -> Result<()> {
    let py = function.py();
    let arguments = std::iter::from_fn(|| call.value()).map(|value| to_python(py, &value));
    let arguments = PyTuple::new(py, arguments.collect::<PyResult<Vec<_>>>()?)?;
    let returned = call_python(function, arguments, None)?;
    let results = match kinds.len() {
        0 => Vec::new(),
        1 => vec![returned],
        _ => returned.try_iter()?.collect::<PyResult<_>>()?,
    };
    if results.len() != kinds.len() {
        raise!(PyValueError, "expected {} results, found {}", kinds.len(), results.len())
    }
    let packer = Packer::new(functions.device.as_ref().map(|it| &it.get().device), &[]);
    for (result, &kind) in results.iter().zip(kinds) {
        call.push(lower_settled(py, packer.pack(result, &kind.into())?)?);
    }
    Ok(())
}
