//! The part of `halvik.load` that every host shares, on Python's devices and parameters.

use std::path::PathBuf;
use std::sync::Arc;

use halvik::{Code, Device, Error, LoadOptions, Registry};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::drivers::registry;
use crate::error::{Result, is_interrupt};
use crate::hal::HalDevice;
use crate::interpreter::{blocking, call_python};
use crate::parameters::{ParameterProvider, warn};
use crate::vm::{VmContext, VmModule};

#[derive(FromPyObject)]
pub enum Weights {
    Provider(Py<ParameterProvider>),
    /// With its scope, or none for every scope.
    File(Option<String>, PathBuf),
}

/// Sets a module up, and gives its context and first device. With no `devices`, the best are asked
/// of `get_device`, which keeps one for each URI.
#[pyfunction]
pub fn load_context(
    module: Bound<'_, VmModule>,
    mut devices: Vec<Py<HalDevice>>,
    parameters: Vec<Weights>,
    mmap: bool,
    get_device: Py<PyAny>,
) -> Result<(VmContext, Py<HalDevice>)> {
    let (py, opened) = (module.py(), Arc::<Mutex<Vec<_>>>::default());
    let open = {
        let opened = opened.clone();
        move |uri: &str| {
            let outcome = Python::try_attach(|py| {
                let found = call_python(get_device.bind(py), (uri,), None);
                let found = found.and_then(|it| Ok(it.cast_into::<HalDevice>()?.unbind()));
                let device = found.as_ref().map(|it| it.get().device.clone());
                let device = device.map_err(|it| it.value(py).to_string());
                opened.lock().push(found);
                device
            });
            let outcome = outcome.unwrap_or_else(|| Err("Python is shutting down".into()));
            outcome.map_err(|why| Error::new(Code::Unavailable, why))
        }
    };
    let mut options = LoadOptions::new().registry(Registry::clone(&registry())).open_with(open);
    options = devices.iter().fold(options, |options, it| options.on(&it.get().device));
    options = parameters.iter().fold(options, |options, weights| match weights {
        Weights::Provider(provider) => provider.get().add_to_options(options),
        Weights::File(Some(scope), path) => options.scoped_parameters(scope, path),
        Weights::File(None, path) => options.parameters(path),
    });
    if mmap {
        options = options.mmap();
    }
    let program = std::slice::from_ref(module.get().program()?);
    let prepared = blocking(py, || options.prepare(program));
    for found in std::mem::take(&mut *opened.lock()) {
        match found {
            Ok(device) => devices.push(device),
            Err(error) if is_interrupt(py, &error) => return Err(error.into()),
            Err(_) => {}
        }
    }
    let prepared = prepared?;
    prepared.warnings().iter().try_for_each(|text| warn(py, text))?;
    let object = |device: &Device| devices.iter().find(|it| it.get().device == *device);
    let devices: Vec<_> =
        prepared.devices().iter().filter_map(object).map(|it| it.clone_ref(py)).collect();
    let (context, first) = (VmContext::empty()?, devices[0].clone_ref(py));
    context.link(py, module.unbind(), prepared.builder(), devices)?;
    Ok((context, first))
}
