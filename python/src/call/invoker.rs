//! A function that Python can call.

use std::slice;
use std::sync::OnceLock;

use halvik::Value;
use halvik::vm::{List, Ref};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit};
use smallvec::SmallVec;

use super::form::{Form, Reflection, parameters};
use super::names::Names;
use super::pack::Packer;
use super::unpack::Unpacker;
use crate::error::{Result, raise};
use crate::hal::HalDevice;
use crate::interpreter::call_python;
use crate::vm::{Linked, VmContext, VmFunction, VmVariantList, lower_settled};

type Arguments = SmallVec<[Value; 4]>;

/// Calls a function with Python's values.
///
/// An argument may be a number, a `DeviceArray`, a NumPy array, any DLPack object, a list, a dict,
/// None, or an object of the VM such as a fence. Tensors come back as `DeviceArray`s, and several
/// results as a tuple. A module that Halvik compiled has names for both.
#[pyclass(frozen, weakref, subclass, module = "halvik")]
pub struct FunctionInvoker {
    /// Found at the first call, since its module may be registered after this is made. It is
    /// dropped before the context, whose callbacks it shares.
    linked: OnceLock<Linked>,
    #[pyo3(get, name = "_vm_context")]
    context: Py<PyAny>,
    #[pyo3(get, name = "_device")]
    device: Py<HalDevice>,
    /// The function that it calls.
    #[pyo3(get)]
    vm_function: Py<PyAny>,
    parameters: Vec<Form>,
    reflection: Option<Reflection>,
    names: Option<Names>,
}

impl FunctionInvoker {
    fn pack(
        &self,
        packer: Packer<'_>,
        args: &Bound<'_, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> Result<Arguments> {
        let mut packed = Arguments::new();
        if let Some(names) = &self.names {
            let forms = self.parameters.iter().chain(std::iter::repeat(&Form::Any));
            for (index, (value, form)) in
                names.arguments(args, kwargs)?.iter().zip(forms).enumerate()
            {
                packed.push(packer.argument(index, value, form)?);
            }
            return Ok(packed);
        }
        let Some(Reflection { arguments, .. }) = &self.reflection else {
            if let Some((name, _)) = kwargs.into_iter().flatten().next() {
                raise!(PyValueError, "the function names no argument, so it can't take {name:?}")
            }
            for (index, value) in args.iter_borrowed().enumerate() {
                packed.push(packer.argument(
                    index,
                    &value,
                    self.parameters.get(index).unwrap_or(&Form::Any),
                )?);
            }
            return Ok(packed);
        };
        if args.len() > arguments.len() {
            raise!(
                PyValueError,
                "mismatched call arity: expected {} got {}",
                arguments.len(),
                args.len()
            )
        }
        let mut values: Vec<_> = args.iter().map(Some).collect();
        values.resize(arguments.len(), None);
        for (name, value) in kwargs.into_iter().flatten() {
            let name: String = name.extract()?;
            match arguments.iter().position(|it| it.0.as_ref() == Some(&name)) {
                None => raise!(PyValueError, "specified kwarg '{name}' is unknown"),
                Some(index) if values[index].replace(value).is_some() => {
                    raise!(
                        PyValueError,
                        "mismatched call arity: duplicate keyword argument '{name}'"
                    )
                }
                Some(_) => {}
            }
        }
        if let Some(index) = values.iter().position(Option::is_none) {
            raise!(PyValueError, "mismatched call arity: expected a value for argument {index}")
        }
        for (index, (value, (_, form))) in values.iter().flatten().zip(arguments).enumerate() {
            packed.push(packer.argument(index, value, form)?);
        }
        Ok(packed)
    }

    fn result_forms(&self) -> Option<&[Form]> {
        self.reflection.as_ref().map(|reflection| &reflection.results[..])
    }

    /// Calls through anything that has the `invoke` of a `VmContext`.
    fn call_by_lists<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> Result<Bound<'py, PyAny>> {
        let (py, device) = (args.py(), &self.device.get().device);
        let devices = slice::from_ref(device);
        let arguments = self.pack(Packer::new(Some(device), devices), args, kwargs)?;
        let arguments =
            arguments.into_iter().map(|it| lower_settled(py, it)).collect::<Result<Vec<_>>>()?;
        let [inputs, outputs] =
            [arguments.into(), List::new()].map(|it| VmVariantList::wrap(py, Ref::new::<List>(it)));
        let outputs = outputs?;
        let invoke = self.context.bind(py).getattr("invoke")?;
        call_python(&invoke, (&self.vm_function, inputs?, &outputs), None)?;
        let unpacker = Unpacker { py, objects: slice::from_ref(&self.device), devices };
        unpacker.results(unpacker.read(outputs.get().list())?, self.result_forms())
    }
}

#[pymethods]
impl FunctionInvoker {
    #[new]
    fn new(
        vm_context: Py<PyAny>,
        device: Py<HalDevice>,
        vm_function: Bound<'_, PyAny>,
    ) -> Result<Self> {
        let attributes = vm_function.getattr("reflection")?;
        let text: Option<String> = attributes.call_method1("get", ("iree.abi",))?.extract()?;
        let reflection = text.as_deref().and_then(Reflection::parse);
        if let (Some(text), None) = (&text, &reflection) {
            raise!(PyRuntimeError, "Malformed function reflection metadata: {text}")
        }
        let export = vm_function.cast::<VmFunction>().ok().map(|function| &function.get().export);
        let parameters = export.map(parameters).unwrap_or_default();
        let names = export.map(|it| Names::of(vm_function.py(), it)).transpose()?.flatten();
        let (linked, vm_function) = (OnceLock::new(), vm_function.unbind());
        Ok(Self { linked, context: vm_context, device, vm_function, parameters, reflection, names })
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> Result<Bound<'py, PyAny>> {
        let py = args.py();
        let Ok(context) = self.context.bind(py).cast_exact::<VmContext>().map(Bound::get) else {
            return self.call_by_lists(args, kwargs);
        };
        let Linked { function, devices: objects } = match self.linked.get() {
            Some(linked) => linked,
            None => {
                let linked = context.find(self.vm_function.bind(py).cast::<VmFunction>()?.get())?;
                self.linked.get_or_init(|| linked)
            }
        };
        let (devices, given) = (function.context().devices(), &self.device.get().device);
        let home = devices.iter().find(|&device| device == given).or(devices.first());
        let arguments = self.pack(Packer::new(home, devices), args, kwargs)?;
        let results = context.call(py, function, &arguments)?;
        let results = Unpacker { py, objects, devices }.results(results, self.result_forms())?;
        match &self.names {
            Some(names) => names.results(results),
            None => Ok(results),
        }
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(self.vm_function.bind(py).repr()?.to_string())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> std::result::Result<(), PyTraverseError> {
        visit.call(&self.context)?;
        visit.call(&self.vm_function)
    }
}
