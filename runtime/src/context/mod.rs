//! Modules set up on their devices, and calls of their functions.

mod baseline;
mod borrowed;
mod call;
mod function;
pub(crate) mod imports;
mod lock;
pub(crate) mod marshal;
pub(crate) mod sending;

use std::fmt;
use std::sync::Arc;

use halvik_base::{Error, Result, ensure, error};
use halvik_hal::{Device, HostThreads};
use halvik_vm::{self as vm, Module};

use crate::analysis::half_floats;
use crate::channel::{ChannelProvider, World};
use crate::control::Control;
use crate::hal_module::{self, TraceSink};
use crate::parameters::{self, Parameters, Provider, Scopes};
use crate::requirements::NO_DEVICE;
use crate::{Requirements, Tensor, check_module, entry_points, marker_module};
use baseline::Baseline;
pub use call::Call;
pub use function::Function;
use imports::check_release;
use lock::ContextLock;

pub(crate) struct Shared {
    pub(crate) lock: Arc<ContextLock>,
    /// With their modules' names, so that finding one doesn't wait for a call to end.
    functions: Vec<(String, vm::Function)>,
    pub(crate) devices: Vec<Device>,
    pub(crate) modules: Vec<Module>,
    /// Where its `async` calls run. They are its own, so a busy context holds up no other.
    pub(crate) threads: HostThreads,
    parameters: Option<Parameters>,
    /// Is told of a call that fails.
    channels: Option<Arc<dyn ChannelProvider>>,
}

/// Modules with their executables loaded, their constants on their devices and their own globals.
///
/// Cheap to clone, and usable from any thread. Calls into one context take turns; separate
/// contexts run side by side, and may share modules and devices.
#[derive(Clone)]
pub struct Context(pub(crate) Arc<Shared>);

impl Context {
    /// Sets `module` up on `device`.
    pub fn new(module: &Module, device: &Device) -> Result<Self> {
        Self::builder().device(device).module(module).build()
    }

    /// For several modules or devices, or other settings.
    pub fn builder() -> ContextBuilder {
        ContextBuilder::default()
    }

    /// Its devices, in the order in which they were given.
    pub fn devices(&self) -> &[Device] {
        &self.0.devices
    }

    /// Finds `function`, or `module.function`.
    pub fn function(&self, name: &str) -> Result<Function> {
        let in_module = |(module, function): &&(String, vm::Function)| {
            name.strip_prefix(module).and_then(|it| it.strip_prefix('.')) == Some(function.name())
        };
        let all = || self.0.functions.iter();
        let function = match all().find(in_module).or_else(|| all().find(|it| it.1.name() == name))
        {
            Some((_, function)) => function.clone(),
            None => self.0.lock.acquire(&Control::default())?.vm.function(name)?,
        };
        Ok(Function::new(self.clone(), function))
    }

    /// The last module's only [entry point](entry_points). With several, the error names them.
    pub fn only_function(&self) -> Result<Function> {
        let module = self.0.modules.last();
        let names: Vec<_> =
            module.into_iter().flat_map(entry_points).map(vm::Export::name).collect();
        match (module, &names[..]) {
            (Some(module), [name]) => self.function(&format!("{}.{name}", module.name())),
            (_, []) => Err(error!(NotFound, "the module exports no function")),
            _ => Err(error!(
                InvalidArgument,
                "the module has {} functions, so name the one to call: {}",
                names.len(),
                names.join(", ")
            )),
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(&self.0.modules).field(&self.0.devices).finish()
    }
}

/// Collects what a [`Context`] is made of.
#[derive(Default)]
#[must_use]
pub struct ContextBuilder {
    devices: Vec<Device>,
    modules: Vec<Module>,
    trace: Option<TraceSink>,
    pub(crate) scopes: Scopes,
    channels: Option<Arc<dyn ChannelProvider>>,
    natives: Vec<AddNative>,
    /// Whether to keep what [`sending`] needs.
    pub(crate) may_be_sent: bool,
}

type AddNative = Box<dyn FnOnce(&mut vm::Context) + Send>;

impl ContextBuilder {
    /// Adds a device. Each of a module's devices becomes the first one here that suits it.
    pub fn device(mut self, device: &Device) -> Self {
        self.devices.push(device.clone());
        self
    }

    /// Adds a module, which may call those added before it.
    pub fn module(mut self, module: &Module) -> Self {
        self.modules.push(module.clone());
        self
    }

    /// Adds [parameters](crate::parameters) to a scope, of which `""` is the unnamed one. A scope's
    /// providers are searched in the order in which they were added.
    pub fn parameters(mut self, scope: &str, provider: impl Provider) -> Self {
        self.scopes.add(Some(scope), provider);
        self
    }

    /// Adds functions written in Rust, with this context's `state`, for the modules to import.
    /// [`Value::from_vm`](crate::Value::from_vm) turns their arguments into tensors.
    pub fn native_module<S: Send + 'static>(
        mut self,
        module: &vm::NativeModule<S>,
        state: S,
    ) -> Self {
        let module = module.clone();
        self.natives.push(Box::new(move |context| context.add_native(&module, state)));
        self
    }

    /// Makes the context one rank of several. Without this its rank is the process's, in the
    /// [`World`]: 0 of 1, unless `mpirun` started it.
    pub fn channels(mut self, provider: impl ChannelProvider + 'static) -> Self {
        self.channels = Some(Arc::new(provider));
        self
    }

    /// Receives the key and tensors of each `flow.tensor.trace`, in place of standard error. Its
    /// error fails the call. It must not call into the same context.
    pub fn on_trace(
        mut self,
        sink: impl FnMut(&str, &[Tensor]) -> Result<()> + Send + 'static,
    ) -> Self {
        self.trace = Some(Box::new(sink));
        self
    }

    /// Checks the devices, links the modules and runs their initialisers.
    pub fn build(self) -> Result<Context> {
        ensure!(!self.devices.is_empty(), InvalidArgument, "a context needs at least one device");
        self.build_in(Arc::default(), &Control::default())
    }

    /// Links the modules after those that `lock` has already. With no device, they get none of the
    /// runtime's own.
    pub(crate) fn build_in(self, lock: Arc<ContextLock>, control: &Control) -> Result<Context> {
        let Self { devices, modules, trace, scopes, channels, natives, may_be_sent } = self;
        let _span = tracing::info_span!("link", ?modules, ?devices).entered();
        let channels = match channels {
            None => World::join_for(&modules)?.map(World::provider).transpose()?,
            given => given,
        };
        modules.iter().try_for_each(check_release)?;
        modules.iter().try_for_each(|module| half_floats::check(module, &devices))?;
        let needs = Requirements::of_all(&modules);
        let (mut state, mut parameters) = (lock.acquire(control)?, None);
        let was_changed = state.baseline.as_ref().is_some_and(|it| it.has_changed(&state.vm));
        let functions = control.apply(&mut state.vm, |context| {
            if !devices.is_empty() {
                hal_module::add(context, &devices, &needs, trace, channels.clone())?;
                check_module::add(context)?;
                parameters = Some(parameters::add(context, scopes, &modules, may_be_sent)?);
            }
            hal_module::inline::add(context, &modules)?;
            marker_module::add(context, &modules)?;
            natives.into_iter().for_each(|add| add(context));
            let added = hal_module::initialise(context, |context| {
                modules.iter().try_for_each(|module| context.add_module(module))
            });
            parameters.as_ref().map_or(Ok(()), |parameters| parameters.initialised(control))?;
            added.map_err(|error| explain(error, &needs, &devices))?;
            Ok(context.functions().map(|(module, it)| (module.to_owned(), it)).collect())
        })?;
        state.baseline = may_be_sent.then(|| Baseline::take(&state.vm, was_changed));
        drop(state);
        let threads = HostThreads::default();
        let shared = Shared { lock, functions, devices, modules, threads, parameters, channels };
        Ok(Context(Arc::new(shared)))
    }
}

/// Replaces the dump of attributes with which a module reports a device that it lacks.
fn explain(error: Error, needs: &Requirements, devices: &[Device]) -> Error {
    let Some((name, rest)) =
        error.message().strip_prefix(NO_DEVICE).and_then(|it| it.split_once('`'))
    else {
        return error;
    };
    if !rest.starts_with(" not found") {
        return error;
    }
    let uris: Vec<_> = devices.iter().map(Device::uri).collect();
    error!(
        Incompatible,
        "the module needs {}, but none of the devices given ({}) can be its device `{name}`",
        needs.names(),
        uris.join(", ")
    )
}
