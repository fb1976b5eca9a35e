//! A plugin's drivers: checking their tables, listing their devices, opening one.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;
use std::thread::{self, Thread};

use halvik_base::fork::{Lazy, Mutex};
use halvik_base::{Result, ensure};
use halvik_driver_api::abi::{HalvikDeviceListing, HalvikDriver, HalvikHost};
use halvik_driver_api::raw::{read_sized, slice};
use halvik_driver_api::{DeviceKind, DeviceListing, Plugin};

use super::callbacks::{HOST, take_result};
use super::{CHECKED, split_list};

/// A kind of device, such as `local-task` or `vulkan`. Cheap to clone.
#[derive(Clone)]
pub struct Driver(pub(super) Arc<Checked>);

/// A table that has every required call.
pub(super) struct Checked {
    pub(super) table: HalvikDriver,
    name: String,
    description: String,
    formats: Vec<String>,
}

/// Keeps a pointer to what a driver never frees, so that a leak checker doesn't count that as lost.
fn keep_reachable<T>(pointer: *const T) {
    static KEPT: Lazy<Mutex<BTreeSet<usize>>> = Lazy::new(Mutex::default);
    // The standard library never frees the main thread's handle, and points only into its middle.
    static FIRST_THREAD: Lazy<Thread> = Lazy::new(thread::current);
    let _: &Thread = &FIRST_THREAD;
    KEPT.lock().insert(pointer.addr());
}

impl Driver {
    /// The drivers of a plugin. This starts none of them.
    pub fn from_plugin(plugin: Plugin) -> Result<Vec<Self>> {
        // SAFETY: a `Plugin` keeps the contract, under which its tables live for ever.
        unsafe {
            let raw = plugin.entry()(&HOST);
            ensure!(!raw.is_null(), Unavailable, "the plugin failed to start");
            keep_reachable(raw);
            let raw = read_sized(raw);
            let tables = slice(raw.drivers, raw.driver_count.into());
            ensure!(!tables.is_empty(), NotFound, "the plugin has no drivers");
            tables.iter().map(|&table| Self::from_table(table)).collect()
        }
    }

    /// # Safety
    /// `table` is null or a driver's table.
    unsafe fn from_table(table: *const HalvikDriver) -> Result<Self> {
        ensure!(!table.is_null(), InvalidArgument, "the plugin lists a null driver");
        // SAFETY: the caller's promise; every field is a number, or a pointer that may be null.
        let (table, [name, description, formats]) = unsafe {
            let table = read_sized(table);
            (table, [table.name, table.description, table.formats].map(|it| it.text().into_owned()))
        };
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
        ensure!(
            !name.is_empty() && name.chars().all(allowed),
            InvalidArgument,
            "a driver is named {name:?}; a name is lower-case letters, digits, `-` and `_`"
        );
        let loads = table.load_executable.is_some();
        let missing: Vec<_> = [
            ("list_devices", table.list_devices.is_some()),
            ("open_device", table.open_device.is_some()),
            ("close_device", table.close_device.is_some()),
            ("allocate", table.allocate.is_some()),
            ("free_buffer", table.free_buffer.is_some()),
            ("submit", table.submit.is_some()),
            ("describe_kernel", !loads || table.describe_kernel.is_some()),
            ("free_executable", !loads || table.free_executable.is_some()),
        ]
        .into_iter()
        .filter_map(|(call, present)| (!present).then_some(call))
        .collect();
        ensure!(
            missing.is_empty(),
            InvalidArgument,
            "driver `{name}` lacks required calls: {}",
            missing.join(", ")
        );
        Ok(Self(Arc::new(Checked { table, name, description, formats: split_list(&formats) })))
    }

    /// A driver whose table is what `wrap` makes of the host's table and this driver's, for a tool
    /// that watches or alters the calls between them.
    ///
    /// # Safety
    /// The new table keeps the contract of [`abi`](halvik_driver_api::abi), and what it points to
    /// lives as long as the process.
    #[doc(hidden)]
    pub unsafe fn intercept(
        &self,
        wrap: impl FnOnce(&'static HalvikHost, HalvikDriver) -> HalvikDriver,
    ) -> Result<Self> {
        let table = wrap(&HOST, self.0.table);
        keep_reachable(table.context);
        // SAFETY: the caller's promise; the table itself is copied.
        unsafe { Self::from_table(&table) }
    }

    /// The scheme of its device URIs.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// One line about it.
    pub fn description(&self) -> &str {
        &self.0.description
    }

    /// Every executable format that one of its devices might load.
    pub fn formats(&self) -> &[String] {
        &self.0.formats
    }

    /// Its devices, the best first. With none, the error says why.
    pub fn devices(&self) -> Result<Vec<DeviceListing>> {
        unsafe extern "C" fn add(list: *mut c_void, device: *const HalvikDeviceListing) {
            // SAFETY: `list` is the vector below, and the listing is valid during the call.
            unsafe {
                let raw = read_sized(device);
                let listing =
                    DeviceListing::new(raw.name.text(), DeviceKind::from_number(raw.kind));
                (*list.cast::<Vec<DeviceListing>>()).push(listing);
            }
        }
        let table = &self.0.table;
        let list_devices = table.list_devices.expect(CHECKED);
        let mut devices: Vec<DeviceListing> = Vec::new();
        // SAFETY: the driver's own context; it uses the list only during the call.
        unsafe { take_result(list_devices(table.context, (&raw mut devices).cast(), add)) }?;
        ensure!(!devices.is_empty(), Unavailable, "the driver found no device");
        Ok(devices)
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Driver").field(&self.name()).finish()
    }
}
