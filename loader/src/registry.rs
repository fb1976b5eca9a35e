//! The drivers that a program can use.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use halvik_base::{Error, Result, error};
use halvik_hal::{Device, Driver, Plugin};

use crate::{DeviceUri, discover, library};

/// Where a driver came from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// It is linked into the program.
    BuiltIn,
    /// It is in this shared library.
    Library(PathBuf),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn => f.write_str("built in"),
            Self::Library(path) => path.display().fmt(f),
        }
    }
}

/// A driver, and where it came from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Registered {
    /// The driver.
    pub driver: Driver,
    /// Where it came from.
    pub origin: Origin,
}

#[derive(Clone, Debug, Default)]
struct Discovered {
    drivers: Vec<Registered>,
    problems: Vec<Error>,
}

/// Drivers by name. The search path is read once, when a name is first missed or all are listed.
#[derive(Clone, Debug, Default)]
pub struct Registry {
    registered: Vec<Registered>,
    discovered: OnceLock<Discovered>,
}

impl Registry {
    /// A registry with no driver of its own.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the drivers of a plugin that is linked in, in place of any with the same names.
    pub fn register(&mut self, plugin: Plugin) -> Result<Vec<Driver>> {
        Ok(self.add(drivers_of(&[plugin], &Origin::BuiltIn)?))
    }

    /// Adds the drivers of a shared library, in place of any with the same names.
    ///
    /// This runs the library's code, which is as trusted as the program's own.
    pub fn load(&mut self, path: impl AsRef<Path>) -> Result<Vec<Driver>> {
        Ok(self.add(load(path.as_ref())?))
    }

    /// Every driver: those that were added, then those on the search path that have other names.
    pub fn drivers(&self) -> Vec<Registered> {
        let mut drivers = self.registered.clone();
        for found in &self.discovered().drivers {
            if find(&drivers, found.driver.name()).is_none() {
                drivers.push(found.clone());
            }
        }
        drivers
    }

    /// Why libraries on the search path couldn't be used. They don't stop the others.
    pub fn problems(&self) -> &[Error] {
        &self.discovered().problems
    }

    /// The driver with this name, in any case.
    pub fn driver(&self, name: &str) -> Result<Driver> {
        let found = find(&self.registered, name).or_else(|| find(&self.discovered().drivers, name));
        found.map(|at| at.driver.clone()).ok_or_else(|| {
            let names: Vec<_> =
                self.drivers().iter().map(|it| it.driver.name().to_owned()).collect();
            let problems: String = self.problems().iter().map(|it| format!("\n  {it}")).collect();
            let hint = halvik_base::did_you_mean(name, names.iter().map(String::as_str));
            let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            error!(NotFound, "unknown driver {name:?}; available drivers: {names}{hint}{problems}")
        })
    }

    /// Opens the device that a [`DeviceUri`] names.
    pub fn open(&self, uri: &str) -> Result<Device> {
        let _span = tracing::info_span!("open_device", uri).entered();
        let uri: DeviceUri = uri.parse()?;
        self.driver(&uri.driver)?.open(uri.ordinal, &uri.options)
    }

    fn add(&mut self, drivers: Vec<Registered>) -> Vec<Driver> {
        for new in &drivers {
            match self.registered.iter_mut().find(|it| it.driver.name() == new.driver.name()) {
                Some(old) => *old = new.clone(),
                None => self.registered.push(new.clone()),
            }
        }
        drivers.into_iter().map(|it| it.driver).collect()
    }

    fn discovered(&self) -> &Discovered {
        self.discovered.get_or_init(|| {
            let mut discovered = Discovered::default();
            for candidate in discover::candidates() {
                match candidate.and_then(|path| load(&path)) {
                    Ok(drivers) => discovered.drivers.extend(drivers),
                    Err(problem) => discovered.problems.push(problem),
                }
            }
            discovered
        })
    }
}

fn find<'a>(drivers: &'a [Registered], name: &str) -> Option<&'a Registered> {
    drivers.iter().find(|it| it.driver.name().eq_ignore_ascii_case(name))
}

fn load(path: &Path) -> Result<Vec<Registered>> {
    library::open(path)
        .and_then(|plugins| drivers_of(&plugins, &Origin::Library(path.to_owned())))
        .map_err(|error| error.context(format_args!("can't load plugin {}", path.display())))
}

fn drivers_of(plugins: &[Plugin], origin: &Origin) -> Result<Vec<Registered>> {
    let mut all = Vec::new();
    for &plugin in plugins {
        let drivers = Driver::from_plugin(plugin)?.into_iter();
        all.extend(drivers.map(|driver| Registered { driver, origin: origin.clone() }));
    }
    Ok(all)
}
