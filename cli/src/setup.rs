//! The flags that say where and with what modules run, which several commands share.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use halvik::{Context, Device, Error, Module, Result};

use crate::devices::{PluginFlags, announce};
use crate::params::ParameterFlags;

#[derive(Clone, Copy, ValueEnum)]
enum ModuleMode {
    /// Read the whole file first
    Preload,
    /// Map the file, which starts sooner, and trust that nothing changes it meanwhile
    Mmap,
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
    #[arg(long = "module_mode", alias = "module-mode", value_enum, default_value = "preload")]
    module_mode: ModuleMode,
    /// Run no native code and no unchecked SPIR-V; refuse a module that has nothing else
    #[arg(long)]
    untrusted: bool,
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
        let module = match self.module_mode {
            _ if path.as_os_str() == "-" => {
                let mut bytes = Vec::new();
                let read = std::io::Read::read_to_end(&mut std::io::stdin(), &mut bytes);
                let module = read.map_err(Error::from).and_then(|_| Module::from_slice(&bytes));
                module.map_err(|error| error.context("standard input"))
            }
            ModuleMode::Preload => Module::open(path),
            ModuleMode::Mmap => Module::map(path),
        }?;
        Ok(if self.untrusted { module.untrusted() } else { module })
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
