//! Modules: compiled programs, the runtime's own, and those written in Python.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use halvik::hal::HostBytes;
use halvik::vm::{Export, NativeModule};
use halvik::{Module, bindings};
use pyo3::exceptions::PyUserWarning;
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;
use pyo3::{PyTraverseError, PyVisit};

use super::VmInstance;
use super::callbacks::{self, Functions};
use crate::error::{Result, raise};
use crate::hal::HalDevice;
use crate::interpreter::{Borrowed, Held, Owner, blocking, call_python, memoryview};
use crate::parameters::ParameterProvider;

/// From this alignment on, a CPU uses a module's constants where they lie.
const ALIGNMENT: usize = 64;

pub enum Kind {
    Program(Module),
    Hal {
        devices: Vec<Py<HalDevice>>,
        trace: Option<Py<PyAny>>,
    },
    Parameters(Vec<ParameterProvider>),
    Check,
    /// `bind` gives the functions of one context, in order.
    Python {
        module: NativeModule<Functions>,
        bind: Py<PyAny>,
    },
}

/// Functions for a context: a compiled program, the `hal` module, or one written in Python.
#[pyclass(frozen, weakref, module = "halvik")]
pub struct VmModule {
    pub id: u64,
    pub kind: Kind,
}

impl From<Kind> for VmModule {
    fn from(kind: Kind) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), kind }
    }
}

impl VmModule {
    pub fn program(&self) -> Result<&Module> {
        match &self.kind {
            Kind::Program(module) => Ok(module),
            _ => raise!(PyValueError, "the module `{}` is not a compiled program", self.name()),
        }
    }

    fn interface(&self) -> (u32, &[Export]) {
        match &self.kind {
            Kind::Program(module) => (module.version(), module.exports()),
            Kind::Python { module, .. } => (module.version(), module.exports()),
            _ => bindings::own_module(self.name()).unwrap_or_default(),
        }
    }

    pub fn exports(&self) -> &[Export] {
        self.interface().1
    }

    fn load(py: Python<'_>, load: impl FnOnce() -> halvik::Result<Module> + Send) -> Result<Self> {
        Ok(Kind::Program(blocking(py, load)?).into())
    }

    fn from_file(
        py: Python<'_>,
        open: fn(PathBuf) -> halvik::Result<Module>,
        path: PathBuf,
        destroy_callback: Option<Py<PyAny>>,
    ) -> Result<Self> {
        // For the `OSError` that `open` would raise.
        call_python(&py.import("os")?.getattr("stat")?, (path.as_os_str(),), None)?;
        let opened = Self::load(py, || open(path))?;
        let Some(callback) = destroy_callback else { return Ok(opened) };
        let owner = Owner::new(py, ())?;
        let watched = opened.program()?.bytes().clone().with(Held::from(owner.clone()));
        Self::load(py, || Module::from_shared(watched))
            .inspect(|_| owner.get().then_call(vec![callback]))
    }
}

pub fn misalignment(bytes: &Borrowed) -> usize {
    if bytes.as_ref().is_empty() { 0 } else { bytes.as_ref().as_ptr().addr() % ALIGNMENT }
}

#[pymethods]
impl VmModule {
    /// Reads a `.vmfb` file, which may change or go afterwards. `destroy_callback` is called once
    /// nothing uses its bytes any more.
    #[staticmethod]
    #[pyo3(signature = (instance, filepath, destroy_callback=None))]
    fn open(
        instance: &Bound<'_, VmInstance>,
        filepath: PathBuf,
        destroy_callback: Option<Py<PyAny>>,
    ) -> Result<Self> {
        Self::from_file(instance.py(), Module::open, filepath, destroy_callback)
    }

    /// Does what `open` does with a mapping, and trusts that nothing changes the file meanwhile.
    #[staticmethod]
    #[pyo3(signature = (instance, filepath, destroy_callback=None))]
    fn mmap(
        instance: &Bound<'_, VmInstance>,
        filepath: PathBuf,
        destroy_callback: Option<Py<PyAny>>,
    ) -> Result<Self> {
        Self::from_file(instance.py(), Module::map, filepath, destroy_callback)
    }

    /// The same program, to be run with no native code and no unchecked SPIR-V, or else refused.
    fn untrusted(&self) -> Result<Self> {
        Ok(Kind::Program(self.program()?.clone().untrusted()).into())
    }

    /// Uses an object's own bytes, whose address 64 must divide. Once nothing uses them any more,
    /// the object is closed if `close_buffer` is set, and then `destroy_callback` is called.
    #[staticmethod]
    #[pyo3(signature = (instance, buffer, destroy_callback=None, close_buffer=false))]
    fn wrap_buffer(
        instance: &Bound<'_, VmInstance>,
        buffer: &Bound<'_, PyAny>,
        destroy_callback: Option<Py<PyAny>>,
        close_buffer: bool,
    ) -> Result<Self> {
        let (py, bytes) = (instance.py(), Borrowed::new(buffer)?);
        if let past @ 1.. = misalignment(&bytes) {
            raise!(
                PyValueError,
                "wrap_buffer received an unaligned buffer, {past} bytes past a multiple of \
                 {ALIGNMENT}; use copy_buffer or mmap"
            )
        }
        let close = close_buffer.then(|| buffer.getattr("close").map(Bound::unbind)).transpose()?;
        let (bytes, owner) = bytes.hold(py)?;
        let module = Self::load(py, || Module::from_bytes(bytes))?;
        owner.get().then_call([close, destroy_callback].into_iter().flatten().collect());
        Ok(module)
    }

    /// Copies an object's bytes.
    #[staticmethod]
    fn copy_buffer(instance: &Bound<'_, VmInstance>, buffer: &Bound<'_, PyAny>) -> Result<Self> {
        let bytes = Borrowed::new(buffer)?;
        Self::load(instance.py(), || Module::from_slice(bytes.as_ref()))
    }

    /// Does what `wrap_buffer` does with aligned bytes that can't be written, and otherwise what
    /// `copy_buffer` does.
    #[staticmethod]
    #[pyo3(signature = (instance, buffer, warn_if_copy=true))]
    fn from_buffer(
        instance: &Bound<'_, VmInstance>,
        buffer: &Bound<'_, PyAny>,
        warn_if_copy: bool,
    ) -> Result<Self> {
        let bytes = Borrowed::new(buffer)?;
        let is_aligned = misalignment(&bytes) == 0;
        if is_aligned && !bytes.is_writable() {
            return Self::wrap_buffer(instance, buffer, None, false);
        }
        if warn_if_copy && !is_aligned {
            let text = c"Making copy of unaligned VmModule buffer. Call copy_buffer or mmap, or pass warn_if_copy=False.";
            PyErr::warn(instance.py(), &instance.py().get_type::<PyUserWarning>(), text, 1)?;
        }
        Self::copy_buffer(instance, buffer)
    }

    /// The older name of `from_buffer`.
    #[staticmethod]
    #[pyo3(signature = (instance, buffer, warn_if_copy=true))]
    fn from_flatbuffer(
        instance: &Bound<'_, VmInstance>,
        buffer: &Bound<'_, PyAny>,
        warn_if_copy: bool,
    ) -> Result<Self> {
        Self::from_buffer(instance, buffer, warn_if_copy)
    }

    /// One of the runtime's modules that needs no settings: `check`, or an empty `io_parameters`.
    #[staticmethod]
    fn resolve_module_dependency(
        instance: &VmInstance,
        name: &str,
        minimum_version: u32,
    ) -> Result<Self> {
        let (module, _) = match name {
            "check" => (Self::from(Kind::Check), instance),
            "io_parameters" => (Kind::Parameters(Vec::new()).into(), instance),
            _ => raise!(PyValueError, "only check and io_parameters can be resolved, not {name:?}"),
        };
        match module.version() {
            version if version >= minimum_version => Ok(module),
            version => raise!(PyValueError, "{name} has version {version}, not {minimum_version}"),
        }
    }

    /// The name that other modules put before its functions'.
    #[getter]
    pub fn name(&self) -> &str {
        match &self.kind {
            Kind::Program(module) => module.name(),
            Kind::Hal { .. } => "hal",
            Kind::Parameters(_) => "io_parameters",
            Kind::Check => "check",
            Kind::Python { module, .. } => module.name(),
        }
    }

    /// The version that other modules check.
    #[getter]
    fn version(&self) -> u32 {
        self.interface().0
    }

    /// The names of the functions that it exports.
    #[getter]
    fn function_names(&self) -> Vec<&str> {
        self.exports().iter().map(Export::name).collect()
    }

    /// The bytes of a compiled program, or None.
    #[getter]
    fn stashed_flatbuffer_blob<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<Option<Bound<'py, PyMemoryView>>> {
        let bytes = self.program().ok().map(|module| HostBytes::read_only(module.bytes().clone()));
        bytes.map(|bytes| memoryview(py, bytes)).transpose()
    }

    /// The exported function of this name, or None. No other `linkage` finds any.
    #[pyo3(signature = (name, linkage=None))]
    fn lookup_function(
        &self,
        name: &str,
        linkage: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Option<VmFunction>> {
        let linkage = linkage.map(|it| it.getattr("name")?.extract::<String>()).transpose()?;
        let exports = self.exports().iter().enumerate();
        let mut exports =
            exports.filter(|_| linkage.as_ref().is_none_or(|it| it.starts_with("EXPORT")));
        Ok(exports.find(|(_, export)| export.name() == name).map(|(ordinal, export)| VmFunction {
            module: self.id,
            module_name: self.name().to_owned(),
            ordinal,
            export: export.clone(),
        }))
    }

    fn __repr__(&self) -> String {
        format!("<VmModule {} : [{}]>", self.name(), self.function_names().join(", "))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> std::result::Result<(), PyTraverseError> {
        match &self.kind {
            Kind::Hal { trace, .. } => visit.call(trace),
            Kind::Python { bind, .. } => visit.call(bind),
            _ => Ok(()),
        }
    }
}

/// A function of a module. It doesn't keep the module alive.
#[pyclass(frozen, module = "halvik")]
pub struct VmFunction {
    pub module: u64,
    /// Its module's name.
    #[pyo3(get)]
    pub module_name: String,
    /// Its place among its module's exports.
    #[pyo3(get)]
    pub ordinal: usize,
    pub export: Export,
}

#[pymethods]
impl VmFunction {
    /// Its name, without its module's.
    #[getter]
    fn name(&self) -> &str {
        self.export.name()
    }

    /// `Linkage.EXPORT`.
    #[getter]
    fn linkage<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.import("halvik")?.getattr("Linkage")?.getattr("EXPORT")
    }

    /// What the compiler recorded about it.
    #[getter]
    fn reflection(&self) -> BTreeMap<&str, &str> {
        self.export.attributes().iter().collect()
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let (name, signature) = (self.name(), self.export.signature().as_str());
        let reflection = self.reflection().into_pyobject(py)?;
        Ok(format!("<VmFunction {name}({signature}), reflection = {reflection}>"))
    }
}

/// The `hal` module for these devices. `trace` gets each `flow.tensor.trace`.
#[pyfunction]
pub fn hal_module(devices: Vec<Py<HalDevice>>, trace: Option<Py<PyAny>>) -> VmModule {
    Kind::Hal { devices, trace }.into()
}

/// The `io_parameters` module for these providers.
#[pyfunction]
pub fn parameters_module(providers: Vec<Bound<'_, ParameterProvider>>) -> VmModule {
    Kind::Parameters(providers.iter().map(|provider| provider.get().clone()).collect()).into()
}

/// A module of functions with these names and calling conventions, which `bind()` gives.
#[pyfunction]
pub fn python_module(
    name: &str,
    exports: Vec<(String, String)>,
    bind: Py<PyAny>,
) -> Result<VmModule> {
    Ok(Kind::Python { module: callbacks::module(name, &exports)?, bind }.into())
}
