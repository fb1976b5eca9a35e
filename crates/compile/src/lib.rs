//! Turns a model into a module with the stock compiler.
//!
//! **This crate is internal to Halvik.** Anything in it may change in any release.
//!
//! A [`Compiler`] makes a `target` from the devices, looks in the `cache`, and otherwise makes a
//! `build`: the Python package prepares the `source`, `iree-compile` runs with each of the `flags`
//! in turn, and the package checks the result. All three run in a `worker` process, which the
//! `toolchain` finds, so that no crash of theirs is the host's.

#![forbid(unsafe_code)]

mod build;
mod cache;
mod cuda;
mod diagnostics;
mod flags;
mod options;
mod progress;
mod source;
mod target;
mod toolchain;
mod worker;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use halvik_base::{Result, bail, ensure};
use halvik_hal::Device;
use halvik_vm::Module;
use serde_json::{Value, json};

use crate::build::Build;
use crate::cache::Cache;
pub use crate::options::{Example, Options, Portable};
pub use crate::progress::Observer;
use crate::progress::Progress;
pub use crate::source::is_source;
use crate::source::{Kind, Source};
use crate::target::Targets;
pub use crate::toolchain::Python;
use crate::toolchain::Toolchain;
use crate::worker::Worker;

/// A module, and how it came about.
pub struct Compiled {
    /// The module.
    pub module: Module,
    /// An IRPA archive, if [`Options::export_weights`] asked for one.
    pub weights: Option<File>,
    /// What it was checked against, each as a phrase.
    pub checks: Vec<String>,
}

/// Compiles any number of models. The process that it starts for them ends when it is dropped.
pub struct Compiler {
    toolchain: Toolchain,
    worker: Worker,
    /// What JAX's programs have added to the cache since it was last held to its limit.
    unchecked_bytes: Option<u64>,
}

impl Compiler {
    /// Finds the compiler, in this Python or else in any that is usual.
    pub fn new(python: Option<Python>) -> Result<Self> {
        let toolchain = Toolchain::find(python)?;
        Ok(Self { worker: Worker::new(toolchain.python.clone()), toolchain, unchecked_bytes: None })
    }

    /// Gives the module of an ONNX or MLIR file, for any of `devices`.
    pub fn compile(
        &mut self,
        path: &Path,
        devices: &[Device],
        options: &Options,
        observer: &mut dyn Observer,
    ) -> Result<Compiled> {
        let _span = tracing::info_span!("compile", ?path).entered();
        let name = options.name.clone().unwrap_or_else(|| path.display().to_string());
        let progress = &mut Progress::new(observer, &name);
        let compile = |source| self.through_cache(source, devices, options, progress);
        Source::open(path).and_then(compile).map_err(|error| error.context(&name))
    }

    /// Starts its process, and has that load what [`Self::compile_for_pjrt`] needs.
    pub fn start_for_pjrt(&mut self) -> Result<()> {
        self.worker.ask(&json!({"step": "load"}), &mut Progress::new(&mut (), "")).map(drop)
    }

    /// Gives the module of a program of JAX's. It isn't run beside a reference, since JAX gives no
    /// inputs for it, and each eager operation waits for its own compile.
    pub fn compile_for_pjrt(
        &mut self,
        program: &[u8],
        device: &Device,
        plugins: &[PathBuf],
    ) -> Result<Module> {
        let (folder, observer) = (Cache::open()?.scratch()?, &mut ());
        let (path, progress) = (folder.path().join("source"), &mut Progress::new(observer, "JAX"));
        fs::write(&path, program)?;
        // Its locations name the user's files and lines, which would keep it from being found again.
        let request = json!({
            "step": "strip",
            "folder": worker::path(folder.path()),
            "source": worker::path(&path),
        });
        self.worker.ask(&request, progress)?;
        let options = Options { check: false, plugins: plugins.to_vec(), ..Options::default() };
        let (source, devices) = (Source { path, kind: Kind::Pjrt }, std::slice::from_ref(device));
        Ok(self.through_cache(source, devices, &options, progress)?.module)
    }

    fn through_cache(
        &mut self,
        source: Source,
        devices: &[Device],
        options: &Options,
        progress: &mut Progress,
    ) -> Result<Compiled> {
        let targets = Targets::of(devices, options)?;
        // MLIR may call a function that the program has given a device, and the worker has none.
        let may_import = source.kind == Kind::Mlir && devices.iter().any(Device::has_added_imports);
        let unchecked = (may_import && options.inputs.is_empty())
            .then(|| Options { check: false, ..options.clone() });
        let options = unchecked.as_ref().unwrap_or(options);
        ensure!(
            source.kind == Kind::Onnx || !options.keep_cache,
            InvalidArgument,
            "only an ONNX model's cache can be kept, and this is MLIR"
        );
        let (digest, cache) = (source::digest(&source.path, progress)?, Cache::open()?);
        let attempts = flags::attempts(source.kind, &targets).into_iter();
        let is_tuned = targets.cpu.is_none() && options.portable.is_empty();
        let tuned_on = Vec::from_iter(
            devices
                .iter()
                .filter(|_| is_tuned)
                .map(|it| json!([it.uri().split(':').next(), it.info().name])),
        );
        let key = json!([
            tuned_on,
            digest,
            source.kind.name(),
            attempts.map(|it| json!([it.flags, it.style])).collect::<Vec<_>>(),
            options.shapes,
            options.separate_weights,
            options.keep_cache,
            options.check,
            self.toolchain.versions,
        ]);
        let key = blake3::hash(key.to_string().as_bytes()).to_hex();
        let _turn = cache.wait_for_turn(&key, progress)?;
        let earlier = match cache.find(&key, &source, progress)? {
            Some(found) if options.inputs.is_empty() && !options.export_weights => {
                return Ok(found);
            }
            found => found.map(|it| it.module),
        };

        let files = match source.kind {
            Kind::Onnx => {
                let request = json!({"step": "files", "source": worker::path(&source.path)});
                worker::strings(&self.worker.ask(&request, progress)?)
            }
            Kind::Mlir | Kind::Pjrt => Vec::new(),
        };
        let digests = source.digests_of(&files, progress)?;
        let folder = cache.scratch()?;
        let tuning = is_tuned.then(|| {
            let file = cache.tuning_file(&json!([tuned_on, self.toolchain.versions]));
            json!({
                "devices": Value::from_iter(devices.iter().map(Device::uri)),
                "plugins": Value::from_iter(options.plugins.iter().map(|it| worker::path(it))),
                "file": file.as_deref().map(worker::path),
            })
        });
        let build =
            Build { source: &source, devices, options, folder: folder.path(), earlier, tuning };
        let built = build.run(&targets, &mut self.worker, progress)?;
        ensure!(
            source::digest(&source.path, progress)? == digest
                && source.digests_of(&files, progress)? == digests,
            Aborted,
            "it changed while it was being compiled"
        );
        let module = Module::open(&built.module)?;
        self.unchecked_bytes.take_if(|_| source.kind != Kind::Pjrt);
        cache.keep(&key, &module, &built, &digests, &mut self.unchecked_bytes);
        let weights = match (options.export_weights, built.weights) {
            (true, None) => bail!(InvalidArgument, "it has no weights that could be kept apart"),
            (is_wanted, file) => file.filter(|_| is_wanted).map(File::open).transpose()?,
        };
        Ok(Compiled { module, weights, checks: built.checks })
    }
}
