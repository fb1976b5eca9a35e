//! The flags that describe a call of a module's function, and setting that call up.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use halvik::{Context, Device, Error, Function, Module, Result, Value};
use halvik_status::ensure;

use crate::devices::{PluginFlags, announce};
use crate::inputs;

#[derive(Clone, Copy, ValueEnum)]
enum ModuleMode {
    /// Map the file, and read its constants as they are used
    Mmap,
    /// Read the whole file first
    Preload,
}

#[derive(Args)]
pub struct CallFlags {
    /// The compiled module (.vmfb), or - for standard input [repeatable: each may call earlier ones]
    #[arg(long, value_name = "FILE", required = true)]
    module: Vec<PathBuf>,
    /// How to load the module
    #[arg(long = "module_mode", alias = "module-mode", value_enum, default_value = "mmap")]
    module_mode: ModuleMode,
    /// The device, such as local-task or vulkan://1 [default: the best that can run the module]
    #[arg(long, value_name = "URI")]
    device: Vec<String>,
    #[command(flatten)]
    plugins: PluginFlags,
    /// The function to call [default: the only one]
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// An argument: 5, '2x2xf32=1 2 3 4', @x.npy or 4xf32=@raw.bin [repeatable, in order]
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    input: Vec<String>,
}

/// A call that is ready to be made.
pub struct Call {
    pub devices: Vec<Device>,
    pub function: Function,
    pub arguments: Vec<Value>,
}

impl CallFlags {
    pub fn prepare(&self) -> Result<Call> {
        let registry = self.plugins.registry()?;
        let modules: Vec<_> = self.module.iter().map(|it| self.load(it)).collect::<Result<_>>()?;
        let mut devices: Vec<_> =
            self.device.iter().map(|it| registry.open(it)).collect::<Result<_>>()?;
        if let (true, Some(module)) = (devices.is_empty(), modules.last()) {
            devices.push(announce(halvik::best_device(&registry, module)?));
        }

        let builder = devices.iter().fold(Context::builder(), |builder, it| builder.device(it));
        let context = modules.iter().fold(builder, |builder, it| builder.module(it)).build()?;
        let function = match &self.function {
            Some(name) => context.function(name.trim_start_matches('@'))?,
            None => context.only_function()?,
        };

        let (parameters, given) = (function.parameters(), inputs::read("input", &self.input)?);
        ensure!(
            parameters.len() == given.len(),
            InvalidArgument,
            "`{}` takes {} input{}, but got {}; it is {function}",
            function.name(),
            parameters.len(),
            if parameters.len() == 1 { "" } else { "s" },
            given.len()
        );
        let arguments =
            given.iter().zip(parameters).map(|(it, kind)| it.to_value(kind, &devices[0]));
        let arguments = arguments.collect::<Result<_>>()?;
        Ok(Call { devices, function, arguments })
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
