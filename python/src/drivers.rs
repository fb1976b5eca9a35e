//! The process's drivers, by name.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use halvik::Registry;
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::error::Result;
use crate::hal::HalDevice;
use crate::interpreter::blocking;

/// Locked only with the GIL, so that no fork finds it locked.
static REGISTRY: LazyLock<Mutex<Arc<Registry>>> =
    LazyLock::new(|| Arc::new(halvik::drivers()).into());

pub fn registry() -> Arc<Registry> {
    REGISTRY.lock().clone()
}

fn with_registry<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&Registry) -> halvik::Result<T> + Send,
) -> Result<T> {
    let registry = registry();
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

/// Adds the drivers of a shared library, and returns their names.
#[pyfunction]
pub fn add_plugin(path: PathBuf) -> Result<Vec<String>> {
    let drivers = Arc::make_mut(&mut REGISTRY.lock()).load(path)?;
    Ok(drivers.iter().map(|driver| driver.name().to_owned()).collect())
}
