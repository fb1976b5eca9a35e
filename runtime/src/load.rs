//! The one way from a module to a context, which Rust, C, Python and the shell all take: compile it
//! if it is a model, open the weights, choose and open the devices, and link.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use halvik_base::{Result, ensure};

use crate::channel::World;
use crate::drivers::{Open, best_for_each};
use crate::parameters::{Index, Mode, Provider};
use crate::{Context, ContextBuilder, Device, Module, Registry, drivers, load_executable_plugin};
#[cfg(feature = "compile")]
use crate::{Origin, compile, compile::Compiler, drivers::best_for_compiling};

/// Opens a `.vmfb` and sets it up on the [best device](crate::best_device) that can run it.
/// An ONNX or MLIR file is [compiled first](LoadOptions::load). [`LoadOptions`] chooses the device,
/// and gives the module its weights.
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
#[derive(Clone, Default)]
#[must_use]
pub struct LoadOptions {
    devices: Vec<Choice>,
    registry: Option<Registry>,
    open: Option<Arc<Open<'static>>>,
    /// Each with its scope, or none for every scope.
    parameters: Vec<(Option<String>, Weights)>,
    parameter_mode: Option<Mode>,
    executable_plugins: Vec<PathBuf>,
    mmap: bool,
    untrusted: bool,
}

#[derive(Clone, Debug)]
enum Choice {
    Named(String),
    Open(Device),
}

#[derive(Clone)]
enum Weights {
    /// They are read into one index, which finds the keys that they share.
    Files(Vec<PathBuf>),
    Provider(Arc<dyn Provider>),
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

    /// Finds devices among these drivers, in place of the [built-in ones](drivers).
    pub fn registry(self, registry: Registry) -> Self {
        Self { registry: Some(registry), ..self }
    }

    /// Has `open` give the device for each URI, for a host that keeps its devices open.
    #[doc(hidden)]
    pub fn open_with(self, open: impl Fn(&str) -> Result<Device> + Send + Sync + 'static) -> Self {
        Self { open: Some(Arc::new(open)), ..self }
    }

    /// Adds an IRPA, GGUF or safetensors file, for whichever scopes the module asks for. Of
    /// files that hold the same name, the first is used.
    pub fn parameters(self, path: impl AsRef<Path>) -> Self {
        self.file(None, path.as_ref())
    }

    /// Adds such a file to one scope only, where it comes before the files for every scope.
    pub fn scoped_parameters(self, scope: &str, path: impl AsRef<Path>) -> Self {
        self.file(Some(scope), path.as_ref())
    }

    fn file(mut self, scope: Option<&str>, path: &Path) -> Self {
        match self.parameters.iter_mut().rfind(|it| it.0.as_deref() == scope) {
            Some((_, Weights::Files(paths))) => paths.push(path.into()),
            _ => {
                self.parameters.push((scope.map(str::to_owned), Weights::Files(vec![path.into()])))
            }
        }
        self
    }

    /// Adds weights that are open already, such as an [`Index`], to one scope or else to every one.
    pub fn provider(mut self, scope: Option<&str>, provider: impl Provider) -> Self {
        self.parameters.push((scope.map(str::to_owned), Weights::Provider(Arc::new(provider))));
        self
    }

    /// Says how to open the files of weights, whatever [`mmap`](Self::mmap) says.
    pub fn parameter_mode(self, mode: Mode) -> Self {
        Self { parameter_mode: Some(mode), ..self }
    }

    /// Adds one of IREE's [executable plugins](load_executable_plugin), to each of the devices that
    /// takes imports. The last one that has a function provides it.
    pub fn executable_plugin(mut self, path: impl AsRef<Path>) -> Self {
        self.executable_plugins.push(path.as_ref().into());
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
    ///
    /// With the feature `compile`, the file may be an ONNX model or MLIR. That is compiled for the
    /// devices once, and then found in a cache; both need Halvik's Python package, with its
    /// extra `compile`.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Context> {
        #[cfg(feature = "compile")]
        if compile::is_source(path.as_ref()) {
            let (options, mut compiler) = (self.with_open_devices()?.0, Compiler::new(None)?);
            let compiled =
                options.compile(&mut compiler, path.as_ref(), <_>::default(), &mut ())?;
            drop(compiler);
            return options.load_module(&compiled.module);
        }
        self.load_module(&if self.mmap { Module::map(path) } else { Module::open(path) }?)
    }

    /// Sets up a module that is open already, or that was read from memory.
    pub fn load_module(&self, module: &Module) -> Result<Context> {
        self.prepare(std::slice::from_ref(module))?.builder().build()
    }

    /// Opens the devices and the weights for modules of which each may call those before it. The
    /// best devices are those for the last.
    pub fn prepare(&self, modules: &[Module]) -> Result<Prepared> {
        // Other ranks of an MPI job hear of this one's end only if it has joined them.
        self.open_all(modules).inspect_err(|_| drop(World::join_for(modules)))
    }

    fn open_all(&self, modules: &[Module]) -> Result<Prepared> {
        let marked = |it: &Module| if self.untrusted { it.clone().untrusted() } else { it.clone() };
        let modules: Vec<_> = modules.iter().map(marked).collect();
        let mode = self.parameter_mode.unwrap_or(if self.mmap { Mode::Map } else { Mode::Copy });
        let (mut parameters, mut warnings) = (Vec::new(), Vec::new());
        for (scope, weights) in &self.parameters {
            let provider: Arc<dyn Provider> = match weights {
                Weights::Provider(provider) => provider.clone(),
                Weights::Files(paths) => {
                    let _span =
                        tracing::info_span!("read_weights", ?scope, ?paths, %mode).entered();
                    let mut index = Index::new();
                    paths.iter().try_for_each(|path| index.load(path, mode))?;
                    warnings.extend_from_slice(index.warnings());
                    Arc::new(index)
                }
            };
            parameters.push((scope.clone(), provider));
        }

        let devices = self.open_devices(|registry, open| {
            modules.last().map_or(Ok(Vec::new()), |last| best_for_each(registry, last, open))
        })?;
        warnings.iter().for_each(|text| tracing::warn!("{text}"));
        Ok(Prepared { modules, devices, parameters, warnings })
    }

    /// The devices that were named, or else those that `best` gives, with their plugins.
    fn open_devices(
        &self,
        best: impl FnOnce(&Registry, &Open) -> Result<Vec<Device>>,
    ) -> Result<Vec<Device>> {
        let registry = self.registry.clone().unwrap_or_else(drivers);
        let open = |uri: &str| self.open.as_ref().map_or_else(|| registry.open(uri), |it| it(uri));
        let chosen = |choice: &Choice| match choice {
            Choice::Named(uri) => open(uri),
            Choice::Open(device) => Ok(device.clone()),
        };
        let devices = if self.devices.is_empty() {
            best(&registry, &open)
        } else {
            self.devices.iter().map(chosen).collect()
        }?;
        self.load_executable_plugins(&devices)?;
        Ok(devices)
    }

    fn load_executable_plugins(&self, devices: &[Device]) -> Result<()> {
        ensure!(
            !self.untrusted || self.executable_plugins.is_empty(),
            PermissionDenied,
            "a module that is untrusted runs no native code, so it can't use an executable plugin"
        );
        // If none takes imports, the first says so.
        let has_taker = devices.iter().any(|it| it.info().takes_imports);
        for device in devices.iter().filter(|it| it.info().takes_imports || !has_taker) {
            self.executable_plugins.iter().try_for_each(|it| load_executable_plugin(device, it))?;
        }
        Ok(())
    }
}

#[cfg(feature = "compile")]
#[doc(hidden)]
impl LoadOptions {
    /// These options with their devices open, and those. If they name none, it is the best here.
    pub fn with_open_devices(&self) -> Result<(Self, Vec<Device>)> {
        let devices =
            self.open_devices(|registry, open| Ok(vec![best_for_compiling(registry, open)?]))?;
        Ok((
            Self { devices: devices.iter().cloned().map(Choice::Open).collect(), ..self.clone() },
            devices,
        ))
    }

    /// Compiles a model for the devices. If weights were given, an ONNX model takes those.
    pub fn compile(
        &self,
        compiler: &mut Compiler,
        path: &Path,
        mut options: compile::Options,
        observer: &mut dyn compile::Observer,
    ) -> Result<compile::Compiled> {
        ensure!(
            !self.untrusted,
            PermissionDenied,
            "{}: a model that is untrusted can't be compiled, since the compiler isn't safe from its input",
            path.display()
        );
        let devices = self.with_open_devices()?.1;
        options.plugins.extend(self.plugins_of(&devices));
        options.separate_weights |= !self.parameters.is_empty();
        compiler.compile(path, &devices, &options, observer)
    }

    /// The libraries that the devices' drivers are in, which the compiler's process loads too.
    pub fn plugins_of(&self, devices: &[Device]) -> Vec<PathBuf> {
        let is_used = |name: &str| devices.iter().any(|it| it.driver().name() == name);
        let all = self.registry.clone().unwrap_or_else(drivers).drivers().into_iter();
        all.filter_map(|it| match it.origin {
            Origin::Library(library) if is_used(it.driver.name()) => Some(library),
            _ => None,
        })
        .collect()
    }
}

impl fmt::Debug for LoadOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoadOptions").field("devices", &self.devices).finish_non_exhaustive()
    }
}

/// Modules with their devices and weights open, from which any number of contexts can be made.
pub struct Prepared {
    modules: Vec<Module>,
    devices: Vec<Device>,
    parameters: Vec<(Option<String>, Arc<dyn Provider>)>,
    warnings: Vec<String>,
}

impl Prepared {
    /// The modules, in the order in which they are linked.
    pub fn modules(&self) -> &[Module] {
        &self.modules
    }

    /// The devices that were named, or chosen.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// What the user should be told: which keys were in two files.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// A builder with all of these, for a context that has globals of its own.
    pub fn builder(&self) -> ContextBuilder {
        let mut builder = self.devices.iter().fold(Context::builder(), ContextBuilder::device);
        for (scope, provider) in &self.parameters {
            builder.scopes.add(scope.as_deref(), provider.clone());
        }
        self.modules.iter().fold(builder, ContextBuilder::module)
    }
}
