//! The VM's objects in Python: as untyped references, and as the base of the classes of their types.

use halvik::bindings;
use halvik::vm::{self, Ref};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyType;
use pyo3::{IntoPyObjectExt, PyClass, intern};

use crate::error::raise;

/// What a class's `__iree_vm_cast__` makes of a reference: None if it is of another type.
pub type Cast<'py, T> = PyResult<Option<Bound<'py, T>>>;

/// A number, None or a `VmRef`.
pub fn to_python<'py>(py: Python<'py>, value: &vm::Value) -> PyResult<Bound<'py, PyAny>> {
    match value {
        vm::Value::I32(number) => number.into_bound_py_any(py),
        vm::Value::I64(number) => number.into_bound_py_any(py),
        vm::Value::F32(number) => number.into_bound_py_any(py),
        vm::Value::F64(number) => number.into_bound_py_any(py),
        vm::Value::Ref(object) if object.is_null() => Ok(py.None().into_bound(py)),
        vm::Value::Ref(object) => VmRef(object.clone()).into_bound_py_any(py),
    }
}

/// The object that something with `__iree_vm_ref__` stands for.
pub fn object_of(value: &Bound<'_, PyAny>) -> PyResult<Option<Ref>> {
    if let Ok(object) = value.cast::<VmObject>() {
        return Ok(Some(object.get().object()));
    }
    let reference = value.getattr_opt(intern!(value.py(), "__iree_vm_ref__"))?;
    reference.map(|it| Ok(it.cast::<VmRef>()?.get().0.clone())).transpose()
}

/// A reference to an object of the VM, of any type.
#[pyclass(frozen, eq, module = "halvik")]
#[derive(PartialEq)]
pub struct VmRef(pub Ref);

#[pymethods]
impl VmRef {
    /// The object as an instance of a class. If it is none: TypeError, or None with `optional`.
    #[pyo3(signature = (value, optional=false))]
    fn deref<'py>(
        this: &Bound<'py, Self>,
        value: &Bound<'py, PyAny>,
        optional: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let typed = value.call_method1("__iree_vm_cast__", (this,))?;
        if typed.is_none() && !optional {
            raise!(PyTypeError, "Cannot dereference {} to {value}", this.get().0)
        }
        Ok(typed)
    }

    /// Whether the object is of a class's type.
    fn isinstance(&self, ref_type: &Bound<'_, PyAny>) -> PyResult<bool> {
        ref_type.call_method0("__iree_vm_type__")?.eq(self.0.type_name())
    }

    #[getter]
    fn __iree_vm_ref__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __repr__(&self) -> String {
        match self.0.is_null() {
            true => "<VmRef NULL>".to_owned(),
            false => format!("<VmRef {}>", format!("{:?}", self.0).replace('@', " at ")),
        }
    }
}

/// The base of the classes that programs can take and return.
#[pyclass(frozen, subclass, weakref, module = "halvik._native")]
pub struct VmObject(Mutex<Ref>);

impl VmObject {
    pub fn with<T: PyClass<BaseType = Self>>(object: Ref, class: T) -> PyClassInitializer<T> {
        PyClassInitializer::from(Self(object.into())).add_subclass(class)
    }

    pub fn object(&self) -> Ref {
        self.0.lock().clone()
    }

    pub fn replace(&self, object: Ref) {
        *self.0.lock() = object;
    }
}

#[pymethods]
impl VmObject {
    /// An untyped reference to it.
    #[getter(r#ref)]
    fn reference(&self) -> VmRef {
        VmRef(self.object())
    }

    #[getter]
    fn __iree_vm_ref__(&self) -> VmRef {
        self.reference()
    }

    #[classmethod]
    fn __iree_vm_type__<'py>(class: &Bound<'py, PyType>) -> PyResult<Bound<'py, PyAny>> {
        class.getattr("_TYPE_NAME")
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.object() == other.object()
    }

    /// By its address, except where equal objects can have different ones.
    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        let object = self.object();
        match bindings::as_buffer(&object) {
            Some(buffer) => Ok((buffer.len() ^ buffer.offset()) as isize),
            None if bindings::as_fence(&object).is_some() => Ok(0),
            None => format!("{object:?}").into_bound_py_any(py)?.hash(),
        }
    }
}
