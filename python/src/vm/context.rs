//! Contexts, which link modules one at a time and hold their state.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use halvik::vm::{self, Parameter};
use halvik::{Context, ContextBuilder, Function, Value, bindings};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use super::callbacks::Callbacks;
use super::module::Kind;
use super::{VmFunction, VmModule, VmVariantList, lower};
use crate::call::Packer;
use crate::error::{Result, raise};
use crate::hal::HalDevice;
use crate::interpreter::{blocking, call_python, poller};
use crate::object::to_python;

/// Stands for IREE's registry of types. Halvik needs none, so any instance does for any module.
#[pyclass(frozen, weakref, module = "halvik")]
pub struct VmInstance;

#[pymethods]
impl VmInstance {
    #[new]
    fn new() -> Self {
        Self
    }
}

type Devices = Arc<[Py<HalDevice>]>;

/// A function of a context, with the Python objects of its devices.
#[derive(Clone)]
pub struct Linked {
    pub function: Function,
    pub devices: Devices,
}

struct Registered {
    module: Py<VmModule>,
    /// One for each export. The runtime's own modules have none until there is a device.
    functions: Vec<Option<Linked>>,
    /// The context as this module's linking left it, and the objects of its devices.
    link: Context,
    devices: Devices,
}

thread_local! {
    /// The contexts that this thread is inside of.
    static ENTERED: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
}

/// Modules linked together, with their globals. Calls from several threads take turns.
#[pyclass(frozen, weakref, module = "halvik")]
pub struct VmContext {
    /// A number that no other context has.
    #[pyo3(get)]
    context_id: u64,
    /// What the next module is linked after.
    root: Context,
    /// Locked only with the GIL, and never while Python runs.
    modules: Mutex<Vec<Registered>>,
    callbacks: Callbacks,
}

impl VmContext {
    pub fn empty() -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Ok(Self {
            context_id: NEXT_ID.fetch_add(1, Relaxed),
            root: bindings::extend(None, Context::builder(), None)?,
            modules: Mutex::default(),
            callbacks: Callbacks::default(),
        })
    }

    /// Runs `work`, which takes the context's turn, unless this thread has that already.
    pub fn enter<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce() -> halvik::Result<T> + Send,
    ) -> Result<T> {
        struct Inside;
        impl Drop for Inside {
            fn drop(&mut self) {
                ENTERED.with_borrow_mut(Vec::pop);
            }
        }

        if ENTERED.with_borrow(|entered| entered.contains(&self.context_id)) {
            raise!(PyRuntimeError, "a callback can't use the context that is calling it")
        }
        ENTERED.with_borrow_mut(|entered| entered.push(self.context_id));
        let _inside = Inside;
        blocking(py, work)
    }

    pub fn call(
        &self,
        py: Python<'_>,
        function: &Function,
        arguments: &[Value],
    ) -> Result<Vec<Value>> {
        self.enter(py, || bindings::call(function, poller(), arguments))
    }

    /// Each module in order, with what it was linked into and the devices of that.
    pub fn links(&self, py: Python<'_>) -> Vec<(Py<VmModule>, Context, Devices)> {
        let link = |it: &Registered| (it.module.clone_ref(py), it.link.clone(), it.devices.clone());
        self.modules.lock().iter().map(link).collect()
    }

    pub fn find(&self, function: &VmFunction) -> Result<Linked> {
        let modules = self.modules.lock();
        let registered = modules.iter().rfind(|it| it.module.get().id == function.module);
        match registered.and_then(|it| it.functions[function.ordinal].clone()) {
            Some(linked) => Ok(linked),
            None => {
                raise!(PyValueError, "the module `{}` is not in this context", function.module_name)
            }
        }
    }

    /// The runtime's own modules, as the last `hal` module and every provider so far define them.
    /// Each program gets them anew, because its targets decide what its devices claim to be.
    fn own_modules(
        &self,
        py: Python<'_>,
        modules: &[Py<VmModule>],
    ) -> (ContextBuilder, Vec<Py<HalDevice>>) {
        let (mut builder, mut devices) = (Context::builder(), Vec::new());
        for module in modules.iter().rev() {
            match &module.get().kind {
                Kind::Hal { devices: own, trace } if devices.is_empty() => {
                    devices.extend(own.iter().map(|device| device.clone_ref(py)));
                    builder =
                        own.iter().fold(builder, |it, device| it.device(&device.get().device));
                    if let Some(trace) = trace {
                        let sink = self.callbacks.add(vec![trace.clone_ref(py)], None);
                        builder = builder.on_trace(move |key, tensors| sink.trace(key, tensors));
                    }
                }
                Kind::Parameters(providers) => {
                    builder = providers.iter().fold(builder, |it, provider| provider.add_to(it));
                }
                _ => {}
            }
        }
        (builder, devices)
    }

    fn register(&self, py: Python<'_>, module: Py<VmModule>) -> Result<()> {
        let mut modules: Vec<_> =
            self.modules.lock().iter().map(|it| it.module.clone_ref(py)).collect();
        modules.push(module.clone_ref(py));
        let ((mut builder, devices), added) = (self.own_modules(py, &modules), module.get());
        match &added.kind {
            Kind::Program(program) => builder = builder.module(program),
            Kind::Python { module, bind } => {
                let device = devices.first().map(|device| device.clone_ref(py));
                let functions = call_python(bind.bind(py), (), None)?.extract()?;
                builder = builder.native_module(module, self.callbacks.add(functions, device));
            }
            _ => {}
        }
        self.link(py, module, builder, devices)
    }

    /// Adds `module`, which `builder` has, with the objects of that builder's devices.
    pub fn link(
        &self,
        py: Python<'_>,
        module: Py<VmModule>,
        builder: ContextBuilder,
        devices: Vec<Py<HalDevice>>,
    ) -> Result<()> {
        let added = module.get();
        let (functions, context) = self.enter(py, || {
            let context = bindings::extend(Some(&self.root), builder, poller())?;
            let find =
                |it: &vm::Export| context.function(&format!("{}.{}", added.name(), it.name())).ok();
            Ok((added.exports().iter().map(find).collect::<Vec<_>>(), context))
        })?;
        let devices = Arc::from(devices);
        let link = |function| Linked { function, devices: Arc::clone(&devices) };
        let functions = functions.into_iter().map(|function| function.map(link)).collect();
        self.modules.lock().push(Registered { module, functions, link: context, devices });
        Ok(())
    }
}

#[pymethods]
impl VmContext {
    #[new]
    #[pyo3(signature = (instance, modules=None))]
    fn new(instance: &Bound<'_, VmInstance>, modules: Option<Vec<Py<VmModule>>>) -> Result<Self> {
        let context = Self::empty()?;
        context.register_modules(instance.py(), modules.unwrap_or_default()).map(|()| context)
    }

    /// Links more modules, each of which may call those before it, and runs their initialisers.
    fn register_modules(&self, py: Python<'_>, modules: Vec<Py<VmModule>>) -> Result<()> {
        modules.into_iter().try_for_each(|module| self.register(py, module))
    }

    /// Calls a function, and replaces the contents of `outputs` with its results.
    fn invoke(
        &self,
        py: Python<'_>,
        function: &VmFunction,
        inputs: &VmVariantList,
        outputs: &VmVariantList,
    ) -> Result<()> {
        let Linked { function: linked, .. } = self.find(function)?;
        let (devices, signature) = (linked.context().devices(), function.export.signature());
        let argument = |(index, value): (usize, &vm::Value)| {
            // A list's numbers have 64 bits, whatever the function takes.
            match (signature.parameters().get(index).filter(|_| !signature.is_variadic()), value) {
                (Some(&Parameter::Value(kind)), _) if kind != value.value_type() => {
                    Packer::new(None, &[]).argument(index, &to_python(py, value)?, &kind.into())
                }
                _ => Ok(bindings::shallow(value, devices)?),
            }
        };
        let arguments =
            inputs.list().to_vec().iter().enumerate().map(argument).collect::<Result<Vec<_>>>()?;
        let results = self.call(py, &linked, &arguments)?;
        outputs.list().resize(0)?;
        results.into_iter().try_for_each(|result| Ok(outputs.list().push(lower(result)?)?))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> std::result::Result<(), PyTraverseError> {
        if let Some(modules) = self.modules.try_lock() {
            modules.iter().try_for_each(|it| visit.call(&it.module))?;
        }
        self.callbacks.traverse(&visit)
    }
}
