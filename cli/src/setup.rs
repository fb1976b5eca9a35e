//! The flags that say where and with what modules run, which several commands share.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use halvik::{Context, Device, Error, Module, Result};

use crate::devices::{PluginFlags, announce};
use crate::params::ParameterFlags;

#[derive(Clone, Copy, ValueEnum)]
enum ModuleMode {
    /// Map the file, and read its constants as they are used
    Mmap,
    /// Read the whole file first
    Preload,
}

#[derive(Args)]
pub struct SetupFlags {
    /// The device, such as local-task or vulkan://1 [repeatable; default: the best that can run the module]
    #[arg(long, value_name = "URI")]
    device: Vec<String>,
    #[command(flatten)]
    plugins: PluginFlags,
    #[command(flatten)]
    parameters: ParameterFlags,
    /// How to load the module
    #[arg(long = "module_mode", alias = "module-mode", value_enum, default_value = "mmap")]
    module_mode: ModuleMode,
}

/// Loaded modules and open devices.
pub struct Setup<'a> {
    pub modules: Vec<Module>,
    pub devices: Vec<Device>,
    parameters: &'a ParameterFlags,
}

impl SetupFlags {
    pub fn open(&self, paths: &[PathBuf]) -> Result<Setup<'_>> {
        let registry = self.plugins.registry()?;
        let modules: Vec<_> = paths.iter().map(|path| self.load(path)).collect::<Result<_>>()?;
        let devices = match (&self.device[..], modules.last()) {
            ([], Some(last)) => {
                halvik::best_devices(&registry, last)?.into_iter().map(announce).collect()
            }
            (uris, _) => uris.iter().map(|uri| registry.open(uri)).collect::<Result<_>>()?,
        };
        Ok(Setup { modules, devices, parameters: &self.parameters })
    }

    fn load(&self, path: &Path) -> Result<Module> {
        let bytes = match self.module_mode {
            _ if path.as_os_str() == "-" => {
                let mut bytes = Vec::new();
                std::io::Read::read_to_end(&mut std::io::stdin(), &mut bytes).map(|_| bytes)
            }
            ModuleMode::Preload if path.is_file() => std::fs::read(path),
            _ => return Module::open(path),
        };
        let module = bytes.map_err(Error::from).and_then(Module::from_bytes);
        module.map_err(|error| error.context(path.display()))
    }
}

impl Setup<'_> {
    /// A new context, with globals of its own.
    pub fn context(&self) -> Result<Context> {
        let builder =
            self.devices.iter().fold(Context::builder(), |builder, it| builder.device(it));
        let builder = self.parameters.add_to(builder)?;
        self.modules.iter().fold(builder, |builder, it| builder.module(it)).build()
    }
}
