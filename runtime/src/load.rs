//! From a file to a context, in one call.

use std::path::{Path, PathBuf};

use halvik_base::Result;

use crate::parameters::{Index, Mode};
use crate::{Context, Device, Module, best_devices, drivers};

/// Opens a `.vmfb` and sets it up on the [best device](crate::best_device) that can run it.
/// [`LoadOptions`] chooses the device, and gives the module its weights.
pub fn load(path: impl AsRef<Path>) -> Result<Context> {
    LoadOptions::new().load(path)
}

/// Where a module is to run, and where its weights are. [`Context::builder`] has every setting.
///
/// ```no_run
/// let model = halvik::LoadOptions::new()
///     .device("vulkan")
///     .parameters("model.safetensors")
///     .load("model.vmfb")?;
/// # Ok::<(), halvik::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct LoadOptions {
    devices: Vec<Choice>,
    parameters: Vec<(Option<String>, PathBuf)>,
    mmap: bool,
    untrusted: bool,
}

#[derive(Clone, Debug)]
enum Choice {
    Named(String),
    Open(Device),
}

impl LoadOptions {
    /// The best device, and no weights.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a device by its [URI](crate::DeviceUri), such as `local-task` or `vulkan://1`. Each
    /// load opens it anew.
    pub fn device(mut self, uri: &str) -> Self {
        self.devices.push(Choice::Named(uri.to_owned()));
        self
    }

    /// Adds a device that is open already. Contexts on one device can pass each other tensors.
    pub fn on(mut self, device: &Device) -> Self {
        self.devices.push(Choice::Open(device.clone()));
        self
    }

    /// Adds an IRPA, GGUF or safetensors file, for whichever scopes the module asks for. Of
    /// files that hold the same name, the first is used.
    pub fn parameters(mut self, path: impl AsRef<Path>) -> Self {
        self.parameters.push((None, path.as_ref().to_owned()));
        self
    }

    /// Adds such a file to one scope only.
    pub fn scoped_parameters(mut self, scope: &str, path: impl AsRef<Path>) -> Self {
        self.parameters.push((Some(scope.to_owned()), path.as_ref().to_owned()));
        self
    }

    /// Maps the module and its weights in place of copying them, which starts sooner. This trusts
    /// that nothing writes to those files or shortens them while the context lives.
    pub fn mmap(self) -> Self {
        Self { mmap: true, ..self }
    }

    /// Runs the module as [`Module::untrusted`] does: with no native code and no unchecked SPIR-V.
    pub fn untrusted(self) -> Self {
        Self { untrusted: true, ..self }
    }

    /// Opens a `.vmfb` and sets it up.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Context> {
        self.load_module(&if self.mmap { Module::map(path) } else { Module::open(path) }?)
    }

    /// Sets up a module that is open already, or that was read from memory.
    pub fn load_module(&self, module: &Module) -> Result<Context> {
        let module = &if self.untrusted { module.clone().untrusted() } else { module.clone() };
        let mut builder = Context::builder().module(module);
        for (scope, path) in &self.parameters {
            let index = Index::open(path, if self.mmap { Mode::Map } else { Mode::Copy })?;
            match scope {
                Some(scope) => builder.scopes.add(scope, index),
                None => builder.scopes.add_to_all(index),
            }
        }
        let registry = drivers();
        let open = |choice: &Choice| match choice {
            Choice::Named(uri) => registry.open(uri),
            Choice::Open(device) => Ok(device.clone()),
        };
        let devices = match self.devices.is_empty() {
            true => best_devices(&registry, module)?,
            false => self.devices.iter().map(open).collect::<Result<_>>()?,
        };
        devices.iter().fold(builder, |builder, device| builder.device(device)).build()
    }
}
