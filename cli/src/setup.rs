//! The flags that say where and with what modules run, which several commands share.

use std::path::{Path, PathBuf, is_separator};

use clap::{Args, ValueEnum};
use halvik::compile::{Python, is_source};
use halvik::parameters::Mode;
use halvik::{Error, LoadOptions, Module, Prepared, Result};
use halvik_base::ensure;
use os_str_bytes::OsStrBytesExt;

use crate::compile::{self, ShapeFlags};
use crate::devices::{PluginFlags, announce};
use crate::{print, ranks};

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
    /// Load a plugin for IREE with functions that CPU kernels import: a shared library or a .sos file [repeatable]
    #[arg(long = "executable_plugin", alias = "executable-plugin", value_name = "FILE")]
    executable_plugin: Vec<PathBuf>,
    /// Weights, for one scope or else for all: an IRPA, GGUF or safetensors file, or a safetensors *.index.json [repeatable]
    #[arg(long, value_name = "[SCOPE=]FILE")]
    parameters: Vec<PathBuf>,
    /// How to open them: copy, mmap, preload, file, file_async, or writable for a program that stores
    #[arg(long = "parameter_mode", alias = "parameter-mode", value_name = "MODE", default_value_t)]
    parameter_mode: Mode,
    /// How to load the module
    #[arg(long = "module_mode", alias = "module-mode", value_enum, default_value = "preload")]
    module_mode: ModuleMode,
    /// Run no native code and no unchecked SPIR-V; refuse a module that has nothing else
    #[arg(long)]
    untrusted: bool,
    #[command(flatten)]
    shapes: ShapeFlags,
}

impl SetupFlags {
    pub fn open(&self, paths: &[PathBuf], python: Option<&Python>) -> Result<Prepared> {
        let (mut options, registry) = (LoadOptions::new(), self.plugins.registry()?);
        for uri in &self.device {
            options = options.device(&ranks::own_device(uri, &registry)?);
        }
        options = options.registry(registry);
        options = self.executable_plugin.iter().fold(options, LoadOptions::executable_plugin);
        for value in &self.parameters {
            options = match split_scope(value) {
                Some((scope, path)) => options.scoped_parameters(scope, path),
                None => options.parameters(value),
            };
        }
        if self.untrusted {
            options = options.untrusted();
        }
        let (mut modules, mut is_pinned) = (Vec::new(), self.shapes.options().shapes.is_empty());
        for path in paths {
            modules.push(if is_source(path) {
                let compiled;
                (compiled, options) =
                    compile::model(path, &options, self.shapes.options(), python, false)?;
                is_pinned = true;
                compiled.module
            } else {
                self.load(path)?
            });
        }
        ensure!(
            is_pinned,
            InvalidArgument,
            "--shape is for a model, and a module's shapes are fixed"
        );
        let prepared = options.parameter_mode(self.parameter_mode).prepare(&modules)?;
        if self.device.is_empty() {
            prepared.devices().iter().for_each(announce);
        }
        prepared.warnings().iter().for_each(|it| print::note(format_args!("warning: {it}")));
        Ok(prepared)
    }

    fn load(&self, path: &Path) -> Result<Module> {
        match self.module_mode {
            _ if path.as_os_str() == "-" => {
                let mut bytes = Vec::new();
                let read = std::io::Read::read_to_end(&mut std::io::stdin(), &mut bytes);
                let module = read.map_err(Error::from).and_then(|_| Module::from_slice(&bytes));
                module.map_err(|error| error.context("standard input"))
            }
            ModuleMode::Preload => Module::open(path),
            ModuleMode::Mmap => Module::map(path),
        }
    }
}

/// A path may have `=` in it, so the text before the first is a scope only if the whole is no file.
fn split_scope(value: &Path) -> Option<(&str, &Path)> {
    let (scope, path) = value.as_os_str().split_once('=')?;
    let (scope, path) = (scope.to_str()?, Path::new(path));
    (!value.is_file() && (!scope.contains(is_separator) || path.exists())).then_some((scope, path))
}
