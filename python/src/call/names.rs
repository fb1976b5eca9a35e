//! Calls by the names and types that `halvik compile` records.

use halvik::Side;
use halvik::vm::Export;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList, PyTuple};

use crate::error::Result;
use crate::interpreter::call_python;

pub struct Names {
    export: Export,
    inputs: Vec<String>,
    /// One for each input, or none.
    types: Vec<String>,
    outputs: Py<PyTuple>,
    /// The functions of those names in `halvik._names`.
    as_input: Py<PyAny>,
    named: Py<PyAny>,
}

impl Names {
    /// `None` for a function that has no names.
    pub fn of(py: Python<'_>, export: &Export) -> Result<Option<Self>> {
        let outputs = Side::Output.names(export);
        if outputs.is_empty() {
            return Ok(None);
        }
        let owned = |texts: Vec<&str>| texts.into_iter().map(str::to_owned).collect();
        let helpers = py.import("halvik._names")?;
        Ok(Some(Self {
            export: export.clone(),
            inputs: owned(Side::Input.names(export)),
            types: owned(Side::Input.types(export)),
            outputs: PyTuple::new(py, outputs)?.unbind(),
            as_input: helpers.getattr("as_input")?.unbind(),
            named: helpers.getattr("named")?.unbind(),
        }))
    }

    /// The arguments in the function's order, with an array for each number or list.
    pub fn arguments<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> Result<Vec<Bound<'py, PyAny>>> {
        let mut values: Vec<_> = args.iter().collect();
        if kwargs.is_some() || values.len() < self.inputs.len() {
            // As in any Python call, a position and a name can't be for the same input.
            let positional = |(at, value)| (self.inputs.get::<usize>(at).cloned(), value);
            let mut given: Vec<_> = values.into_iter().enumerate().map(positional).collect();
            for (name, value) in kwargs.into_iter().flatten() {
                given.push((Some(name.extract()?), value));
            }
            values = halvik::arrange(&self.export, given)?;
        }
        for (value, about) in values.iter_mut().zip(self.inputs.iter().zip(&self.types)) {
            let is_sequence = value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>();
            if is_sequence
                || value.is_instance_of::<PyInt>()
                || value.is_exact_instance_of::<PyFloat>()
            {
                *value =
                    call_python(self.as_input.bind(args.py()), (&*value, about.0, about.1), None)?;
            }
        }
        Ok(values)
    }

    pub fn results<'py>(&self, results: Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        Ok(call_python(self.named.bind(results.py()), (&results, &self.outputs), None)?)
    }
}
