//! The VM's objects in Python: as untyped references, and as the classes of their types.

use halvik::vm::{self, Ref};
use halvik::{Value, front};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyType;
use pyo3::{IntoPyObjectExt, PyClass, intern};

use super::{VmBuffer, VmVariantList};
use crate::error::{Result, raise};
use crate::hal::{Commands, HalBuffer, HalBufferView, HalCommandBuffer, HalFence, settle};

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

/// The VM's form of a value, without waiting for its work.
pub fn lower(value: Value) -> Result<vm::Value> {
    Ok(match value {
        Value::Tensor(tensor) => front::from_view(tensor.view().clone()).into(),
        Value::List(items) => {
            vm::List::from(items.into_iter().map(lower).collect::<Result<Vec<_>>>()?).into()
        }
        other => other.to_vm(&[])?,
    })
}

/// The same once its work is done, for a program: that knows nothing of a tensor's work.
pub fn lower_settled(py: Python<'_>, value: Value) -> Result<vm::Value> {
    fn settle_all(py: Python<'_>, value: &Value) -> Result<()> {
        match value {
            Value::Tensor(tensor) => settle(py, tensor),
            Value::List(items) => items.iter().try_for_each(|item| settle_all(py, item)),
            _ => Ok(()),
        }
    }

    settle_all(py, &value)?;
    lower(value)
}

/// The object that something with `__iree_vm_ref__` stands for.
pub fn object_of(value: &Bound<'_, PyAny>) -> PyResult<Option<Ref>> {
    if let Ok(object) = value.cast::<VmObject>() {
        return Ok(Some(object.get().object()));
    }
    let reference = value.getattr_opt(intern!(value.py(), "__iree_vm_ref__"))?;
    reference.map(|it| Ok(it.cast::<VmRef>()?.get().0.clone())).transpose()
}

/// The object as the class of its type, if there is one.
fn typed<'py>(py: Python<'py>, object: &Ref) -> PyResult<Option<Bound<'py, PyAny>>> {
    let typed = if let Some(buffer) = front::as_buffer(object) {
        HalBuffer::wrap(py, buffer.clone())?.into_any()
    } else if let Some(view) = front::as_view(object) {
        Bound::new(py, HalBufferView::of_object(object.clone(), view.clone()))?.into_any()
    } else if front::as_fence(object).is_some() {
        Bound::new(py, HalFence::of_object(object.clone()))?.into_any()
    } else if let Some(commands) = object.downcast::<Commands>() {
        Bound::new(py, HalCommandBuffer::of_object(object.clone(), commands.clone()))?.into_any()
    } else if object.downcast::<vm::List>().is_some() {
        VmVariantList::wrap(py, object.clone())?.into_any()
    } else if object.downcast::<vm::Buffer>().is_some() {
        Bound::new(py, VmObject::with(object.clone(), VmBuffer))?.into_any()
    } else {
        return Ok(None);
    };
    Ok(Some(typed))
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

    #[classmethod]
    fn __iree_vm_cast__<'py>(
        class: &Bound<'py, PyType>,
        reference: &VmRef,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        Ok(typed(class.py(), &reference.0)?.filter(|it| it.get_type().is(class)))
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.object() == other.object()
    }

    /// By its address, except where equal objects can have different ones.
    fn __hash__(this: &Bound<'_, Self>) -> PyResult<isize> {
        match this.cast::<HalBuffer>() {
            Ok(buffer) => Ok((buffer.get().0.len() ^ buffer.get().0.offset()) as isize),
            Err(_) if this.is_instance_of::<HalFence>() => Ok(0),
            Err(_) => format!("{:?}", this.get().object()).into_bound_py_any(this.py())?.hash(),
        }
    }
}
