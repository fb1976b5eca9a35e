//! Turns [`Driver`]s into the C table. Nothing here is called by hand: see
//! [`export_plugin!`](crate::export_plugin).

mod device;
mod device_memory;
mod driver;
mod imports;
pub(crate) mod objects;

use std::panic::catch_unwind;
use std::ptr;

use crate::Driver;
use crate::abi::{HalvikDriver, HalvikHost, HalvikPlugin, HalvikPluginEntry};
use crate::raw::{read_sized, size_field};

/// A plugin's entry point, whether it is linked in or was found in a shared library.
#[derive(Clone, Copy, Debug)]
pub struct Plugin(HalvikPluginEntry);

impl Plugin {
    /// Wraps an entry point.
    ///
    /// # Safety
    /// It and the drivers that it returns keep the contract of [`abi`](crate::abi), and stay
    /// loaded for the life of the process.
    pub const unsafe fn from_entry(entry: HalvikPluginEntry) -> Self {
        Self(entry)
    }

    /// The entry point.
    pub fn entry(self) -> HalvikPluginEntry {
        self.0
    }
}

#[doc(hidden)]
pub struct Tables {
    host: &'static HalvikHost,
    drivers: Vec<*const HalvikDriver>,
}

impl Tables {
    pub fn add(&mut self, driver: impl Driver) {
        self.drivers.push(driver::table(driver, self.host));
    }

    /// The body of an entry point. What it builds is leaked, as plugins are never unloaded.
    ///
    /// # Safety
    /// `host` is the host's table.
    pub unsafe fn build(
        host: *const HalvikHost,
        add_drivers: fn(&mut Self),
    ) -> *const HalvikPlugin {
        // SAFETY: the caller's promise; every host of this major version has all of today's fields.
        let host = &*Box::leak(Box::new(unsafe { read_sized(host) }));
        let built = catch_unwind(|| {
            let mut tables = Self { host, drivers: Vec::new() };
            add_drivers(&mut tables);
            tables.drivers.leak()
        });
        let Ok(drivers) = built else { return ptr::null() };
        Box::leak(Box::new(HalvikPlugin {
            size: size_field::<HalvikPlugin>(),
            driver_count: drivers.len() as u32,
            drivers: drivers.as_ptr(),
        }))
    }
}

/// Makes a [`Plugin`] of one or more [`Driver`] values, for registering inside a program.
#[macro_export]
macro_rules! plugin {
    (@with_attributes [$(#[$attribute:meta])*] $($driver:expr),+) => {{
        fn add_drivers(tables: &mut $crate::Tables) {
            $(tables.add($driver);)+
        }
        $(#[$attribute])*
        unsafe extern "C" fn entry(
            host: *const $crate::abi::HalvikHost,
        ) -> *const $crate::abi::HalvikPlugin {
            // SAFETY: the host passes its own table.
            unsafe { $crate::Tables::build(host, add_drivers) }
        }
        // SAFETY: the tables are generated from the safe traits.
        unsafe { $crate::Plugin::from_entry(entry) }
    }};
    ($($driver:expr),+ $(,)?) => {
        $crate::plugin!(@with_attributes [] $($driver),+)
    };
}

/// Exports one or more [`Driver`] values as this crate's plugin. Use it once, at the crate's root.
///
/// Built as a `cdylib`, the crate is then a plugin that any host can load. It also defines
/// `pub const PLUGIN`, with which a program that links the crate registers the same table.
#[macro_export]
macro_rules! export_plugin {
    ($($driver:expr),+ $(,)?) => {
        /// This crate's drivers, for a program that links it.
        pub const PLUGIN: $crate::Plugin = $crate::plugin!(
            @with_attributes
            [#[unsafe(export_name = concat!("halvik_plugin_v1_", env!("CARGO_CRATE_NAME")))]]
            $($driver),+
        );
    };
}
