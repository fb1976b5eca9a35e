//! Takes a context apart for `halvik._sending`, and puts it together again.

use std::collections::BTreeMap;

use halvik::bindings::{self, Content};
use halvik::parameters::{Entry, Index, TensorType};
use halvik::vm::SharedBytes;
use halvik::{Context, LoadOptions, Module};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMemoryView};

use crate::error::Result;
use crate::hal::HalDevice;
use crate::interpreter::{Borrowed, blocking, memoryview, poller};
use crate::vm::{Kind, VmContext, VmFunction, VmModule, misalignment};

/// A dtype's name and a shape.
type Tensor = Option<(String, Vec<u64>)>;
/// A scope, a key, a length, a type, and the bytes or else a splat's pattern.
type Weight<'py> = (
    Option<String>,
    String,
    u64,
    Tensor,
    Option<Bound<'py, PyMemoryView>>,
    Option<Bound<'py, PyBytes>>,
);
type Link<'py> = (Py<VmModule>, Vec<Py<HalDevice>>, Vec<Weight<'py>>);

/// Each module of a context, with the devices and the weights that it was linked with. Raises if
/// linking those again would not give a context like this one.
#[pyfunction]
pub fn links_of<'py>(py: Python<'py>, context: &VmContext) -> Result<Vec<Link<'py>>> {
    let weight = |it: bindings::Weight| {
        let tensor = it.tensor.map(|it| (it.dtype().to_owned(), it.shape().to_vec()));
        let (bytes, pattern) = match it.content {
            Content::Bytes(bytes) => (Some(memoryview(py, bytes)?), None),
            Content::Splat(pattern) => (None, Some(PyBytes::new(py, &pattern))),
        };
        Ok((it.scope, it.key, it.length, tensor, bytes, pattern))
    };
    let mut links = Vec::new();
    for (module, link, devices) in context.links(py) {
        let weights = match module.get().kind {
            Kind::Program(_) => context.enter(py, || bindings::weights_to_send(&link, poller()))?,
            _ => Vec::new(),
        };
        let devices = devices.iter().map(|it| it.clone_ref(py)).collect();
        links.push((module, devices, weights.into_iter().map(weight).collect::<Result<_>>()?));
    }
    Ok(links)
}

/// The module of a context that has this function.
#[pyfunction]
pub fn module_of(
    py: Python<'_>,
    context: &VmContext,
    function: &VmFunction,
) -> Option<Py<VmModule>> {
    context.links(py).into_iter().map(|it| it.0).rfind(|it| it.get().id == function.module)
}

/// A word for what a module is, and the devices of a `hal` module.
#[pyfunction]
pub fn kind_of(py: Python<'_>, module: &VmModule) -> (&'static str, Vec<Py<HalDevice>>) {
    let kind = match &module.kind {
        Kind::Program(program) if program.is_trusted() => "program",
        Kind::Program(_) => "untrusted",
        Kind::Hal { devices, trace: None } => {
            return ("hal", devices.iter().map(|it| it.clone_ref(py)).collect());
        }
        Kind::Hal { .. } => "traced",
        Kind::Parameters(_) => "parameters",
        Kind::Check => "check",
        Kind::Python { .. } => "python",
    };
    (kind, Vec::new())
}

/// A program that has arrived. If `code` `is_immutable` and aligned, it is not copied.
#[pyfunction]
pub fn open_program(code: &Bound<'_, PyAny>, is_immutable: bool) -> Result<VmModule> {
    let (py, bytes) = (code.py(), Borrowed::new(code)?);
    let module = if is_immutable && misalignment(&bytes) == 0 {
        let shared = SharedBytes::new(bytes.hold(py)?.0).adopted();
        blocking(py, || Module::from_shared(shared))
    } else {
        blocking(py, || Module::from_slice(bytes.as_ref()))
    };
    Ok(Kind::Program(module?).into())
}

/// A weight that has arrived.
#[derive(FromPyObject)]
pub struct Arrived<'py> {
    scope: Option<String>,
    key: String,
    length: u64,
    tensor: Tensor,
    /// Its bytes, or a splat's pattern.
    data: Bound<'py, PyAny>,
    is_splat: bool,
    /// Whether nothing can change `data`, so that a device may use it where it lies.
    is_immutable: bool,
}

impl Arrived<'_> {
    fn entry(&self) -> Result<Entry> {
        let (py, key, bytes) = (self.data.py(), &self.key, Borrowed::new(&self.data)?);
        let entry = if self.is_splat {
            Entry::splat(key, bytes.as_ref(), self.length)?
        } else if self.is_immutable {
            Entry::from_memory(key, bytes.hold(py)?.0)
        } else {
            blocking(py, || Entry::from_slice(key, bytes.as_ref()))?
        };
        let tensor = self.tensor.clone().map(|(dtype, shape)| TensorType::new(dtype, shape));
        Ok(tensor.into_iter().fold(entry, Entry::with_tensor))
    }
}

/// Adds a program to a context, as [`links_of`] gave it.
#[pyfunction]
pub fn link_again(
    context: &VmContext,
    module: Bound<'_, VmModule>,
    devices: Vec<Py<HalDevice>>,
    weights: Vec<Arrived<'_>>,
) -> Result<()> {
    let (py, program) = (module.py(), module.get().program()?);
    let mut scopes = BTreeMap::<_, Index>::new();
    for weight in &weights {
        scopes.entry(weight.scope.as_deref()).or_default().add(weight.entry()?)?;
    }
    let options = devices.iter().fold(LoadOptions::new(), |all, it| all.on(&it.get().device));
    let options = scopes.into_iter().fold(options, |all, (scope, it)| all.provider(scope, it));
    let builder = match devices[..] {
        // With none, a load would choose one.
        [] => Context::builder().module(program),
        _ => blocking(py, || options.prepare(std::slice::from_ref(program)))?.builder(),
    };
    context.link(py, module.unbind(), builder, devices)
}
