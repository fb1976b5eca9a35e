//! The process's drivers, by name.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use halvik::{Device, Registry};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::error::Result;
use crate::hal::HalDevice;
use crate::interpreter::blocking;
use crate::vm::VmModule;

/// Locked only with the GIL, so that no fork finds it locked.
static REGISTRY: LazyLock<Mutex<Arc<Registry>>> =
    LazyLock::new(|| Arc::new(halvik::drivers()).into());

fn with_registry<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&Registry) -> halvik::Result<T> + Send,
) -> Result<T> {
    let registry = REGISTRY.lock().clone();
    blocking(py, || work(&registry))
}

/// The names of the drivers.
#[pyfunction]
pub fn driver_names(py: Python<'_>) -> Result<Vec<String>> {
    with_registry(py, |it| Ok(it.drivers().iter().map(|it| it.driver.name().to_owned()).collect()))
}

/// The name and kind of each of a driver's devices. With `start` false, only checks its name.
#[pyfunction]
pub fn list_devices(py: Python<'_>, driver: &str, start: bool) -> Result<Vec<(String, String)>> {
    with_registry(py, |registry| {
        let driver = registry.driver(driver)?;
        let devices = if start { driver.devices()? } else { Vec::new() };
        Ok(devices.into_iter().map(|it| (it.name, format!("{:?}", it.kind))).collect())
    })
}

/// Opens a device anew.
#[pyfunction]
pub fn open_device(py: Python<'_>, uri: &str) -> Result<HalDevice> {
    with_registry(py, |registry| registry.open(uri)).map(HalDevice::from)
}

/// The best device for each of those that a program uses.
#[pyfunction]
pub fn best_device_uris(py: Python<'_>, module: &VmModule) -> Result<Vec<String>> {
    let module = module.program()?;
    let uri = |device: &Device| device.uri().to_owned();
    with_registry(py, |registry| {
        Ok(halvik::best_devices(registry, module)?.iter().map(uri).collect())
    })
}

/// Adds the drivers of a shared library, and returns their names.
#[pyfunction]
pub fn add_plugin(path: PathBuf) -> Result<Vec<String>> {
    let drivers = Arc::make_mut(&mut REGISTRY.lock()).load(path)?;
    Ok(drivers.iter().map(|driver| driver.name().to_owned()).collect())
}
