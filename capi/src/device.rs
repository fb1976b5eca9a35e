//! Registries, drivers and devices.

use std::ffi::{CString, c_char};
use std::sync::{Mutex, OnceLock, PoisonError};

use halvik::hal::{DeviceKind, Driver};
use halvik::{Device, Registry};
use halvik_base::{Result, error};

use crate::handles::{Object, get};
use crate::module::halvik_module_t;
use crate::pointers::{self, c_string, create, place, text, write_sized};
use crate::status::{guard, halvik_status_t};

/// The drivers that a program can use.
pub struct halvik_registry_t(Mutex<Registry>);

/// A kind of device, such as "local-task" or "vulkan".
pub struct halvik_driver_t {
    driver: Driver,
    name: CString,
    description: CString,
    devices: OnceLock<Result<Vec<Listing>>>,
}

/// An open device.
pub struct halvik_device_t {
    pub(crate) device: Device,
    listing: Listing,
}

impl Object for halvik_registry_t {
    const KIND: &str = "registry";
}

impl Object for halvik_driver_t {
    const KIND: &str = "driver";
}

impl Object for halvik_device_t {
    const KIND: &str = "device";
}

/// Describes a driver.
#[repr(C)]
pub struct halvik_driver_info_t {
    /// Set by the caller.
    pub size: usize,
    /// The scheme of its devices' URIs.
    pub name: *const c_char,
    /// One line about it.
    pub description: *const c_char,
}

/// Describes a device.
#[repr(C)]
pub struct halvik_device_info_t {
    /// Set by the caller.
    pub size: usize,
    /// A HALVIK_DEVICE_* value.
    pub kind: u32,
    /// What opens it, such as "vulkan://0".
    pub uri: *const c_char,
    /// Its name, for people.
    pub name: *const c_char,
}

struct Listing {
    uri: CString,
    name: CString,
    kind: DeviceKind,
}

impl Listing {
    fn new(uri: &str, name: &str, kind: DeviceKind) -> Self {
        Self { uri: c_string(uri), name: c_string(name), kind }
    }

    fn info(&self) -> halvik_device_info_t {
        let (uri, name) = (self.uri.as_ptr(), self.name.as_ptr());
        halvik_device_info_t { size: 0, uri, name, kind: self.kind as u32 }
    }
}

impl halvik_registry_t {
    fn with<T>(&self, work: impl FnOnce(&mut Registry) -> T) -> T {
        work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn open(&self, open: impl FnOnce(&Registry) -> Result<Device>) -> Result<halvik_device_t> {
        let device = self.with(|registry| open(registry))?;
        let listing = Listing::new(device.uri(), &device.info().name, device.info().kind);
        Ok(halvik_device_t { device, listing })
    }
}

impl halvik_driver_t {
    fn devices(&self) -> Result<&[Listing]> {
        let list = || {
            let uri = |ordinal: usize| format!("{}://{ordinal}", self.driver.name());
            let found = self.driver.devices()?.into_iter().enumerate();
            Ok(found.map(|(ordinal, it)| Listing::new(&uri(ordinal), &it.name, it.kind)).collect())
        };
        self.devices.get_or_init(list).as_deref().map_err(Clone::clone)
    }
}

pub(crate) fn nth<'a, T>(all: &'a [T], index: usize, what: &str) -> Result<&'a T> {
    let count = all.len();
    all.get(index)
        .ok_or_else(|| error!(OutOfRange, "there is no {what} {index}; there are {count}"))
}

/// Makes a registry of the built-in drivers and the plugins on HALVIK_DRIVER_PATH, and starts none
/// of them. The caller owns *out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_registry_create(
    out: *mut *mut halvik_registry_t,
) -> halvik_status_t {
    guard(|| create(out, || Ok(halvik_registry_t(Mutex::new(halvik::drivers())))))
}

/// Adds the drivers of a shared library, in place of any with the same names. That runs its code,
/// and it stays loaded for ever. The arguments are borrowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_registry_load_plugin(
    registry: *mut halvik_registry_t,
    path: *const c_char,
) -> halvik_status_t {
    guard(|| get(registry)?.with(|it| it.load(pointers::path(path)?).map(drop)))
}

/// Counts its drivers. The registry is borrowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_registry_driver_count(
    registry: *const halvik_registry_t,
    count: *mut usize,
) -> halvik_status_t {
    guard(|| {
        let count = place(count, "count")?;
        get(registry).map(|registry| *count = registry.with(|it| it.drivers().len()))
    })
}

/// Gets one of its drivers. The caller owns *out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_registry_driver(
    registry: *const halvik_registry_t,
    index: usize,
    out: *mut *mut halvik_driver_t,
) -> halvik_status_t {
    guard(|| {
        create(out, || {
            let drivers = get(registry)?.with(|it| it.drivers());
            let driver = nth(&drivers, index, "driver")?.driver.clone();
            let (name, description) = (c_string(driver.name()), c_string(driver.description()));
            Ok(halvik_driver_t { driver, name, description, devices: OnceLock::new() })
        })
    })
}

/// Describes a driver. Its handle owns the text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_driver_info(
    driver: *const halvik_driver_t,
    info: *mut halvik_driver_info_t,
) -> halvik_status_t {
    guard(|| {
        let driver = get(driver)?;
        let (name, description) = (driver.name.as_ptr(), driver.description.as_ptr());
        write_sized(info, halvik_driver_info_t { size: 0, name, description })
    })
}

/// Starts a driver and counts its devices. With none it fails, and says why. The driver is
/// borrowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_driver_device_count(
    driver: *const halvik_driver_t,
    count: *mut usize,
) -> halvik_status_t {
    guard(|| {
        let count = place(count, "count")?;
        get(driver)?.devices().map(|devices| *count = devices.len())
    })
}

/// Describes one of a driver's devices, of which the best is first. The driver's handle owns the
/// text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_driver_device_info(
    driver: *const halvik_driver_t,
    index: usize,
    info: *mut halvik_device_info_t,
) -> halvik_status_t {
    guard(|| write_sized(info, nth(get(driver)?.devices()?, index, "device")?.info()))
}

/// Opens the device DRIVER[://NUMBER][?KEY=VALUE&...], such as "local-task" or "vulkan://1". The
/// caller owns *out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_device_open(
    registry: *const halvik_registry_t,
    uri: *const c_char,
    out: *mut *mut halvik_device_t,
) -> halvik_status_t {
    guard(|| create(out, || get(registry)?.open(|it| it.open(text(uri, "uri")?))))
}

/// Opens the best device that can run a module: a real GPU, else the CPU, else a software GPU. The
/// caller owns *out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_device_open_for_module(
    registry: *const halvik_registry_t,
    module: *const halvik_module_t,
    out: *mut *mut halvik_device_t,
) -> halvik_status_t {
    guard(|| {
        create(out, || get(registry)?.open(|it| halvik::best_device(it, &get(module)?.module)))
    })
}

/// Opens the best device that loads kernels of a format, such as "wgsl". The caller owns *out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_device_open_for_format(
    registry: *const halvik_registry_t,
    format: *const c_char,
    out: *mut *mut halvik_device_t,
) -> halvik_status_t {
    let open =
        |registry: &Registry| halvik::best_device_for_format(registry, text(format, "format")?);
    guard(|| create(out, || get(registry)?.open(open)))
}

/// Describes a device. Its handle owns the text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halvik_device_info(
    device: *const halvik_device_t,
    info: *mut halvik_device_info_t,
) -> halvik_status_t {
    guard(|| write_sized(info, get(device)?.listing.info()))
}

/// Fails with the cause if the device has been lost; then open a new one. The device is borrowed.
#[unsafe(no_mangle)]
pub extern "C" fn halvik_device_check(device: *const halvik_device_t) -> halvik_status_t {
    guard(|| get(device)?.device.check_alive())
}
