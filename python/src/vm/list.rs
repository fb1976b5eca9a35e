//! The VM's lists.

use halvik::bindings;
use halvik::vm::{self, List, Ref};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::error::{Result, raise, show};
use crate::hal::hex_code;
use crate::interpreter::blocking;
use crate::object::{Cast, VmObject, VmRef, object_of, to_python};

/// A list can hold itself.
const MOST_NESTING: usize = 64;

/// Numbers and objects, as a function takes and returns them.
#[pyclass(frozen, extends = VmObject, module = "halvik")]
pub struct VmVariantList(Ref);

impl VmVariantList {
    /// `object` is a list.
    pub fn wrap(py: Python<'_>, object: Ref) -> PyResult<Bound<'_, Self>> {
        Bound::new(py, VmObject::with(object.clone(), Self(object)))
    }

    pub fn list(&self) -> &List {
        self.0.downcast().expect("it is only made of a list")
    }

    fn item(&self, index: isize) -> Result<vm::Value> {
        match usize::try_from(index) {
            Ok(index) => Ok(self.list().get(index)?),
            Err(_) => raise!(PyIndexError, "index {index} is outside a list"),
        }
    }
}

#[pymethods]
impl VmVariantList {
    #[classattr]
    const _TYPE_NAME: &'static str = "vm.list";

    #[staticmethod]
    fn __iree_vm_cast__<'py>(py: Python<'py>, reference: &VmRef) -> Cast<'py, Self> {
        let object = &reference.0;
        object.downcast::<List>().map(|_| Self::wrap(py, object.clone())).transpose()
    }

    /// It is empty at first, and grows past its `capacity` as needed.
    #[new]
    fn new(capacity: usize) -> Result<PyClassInitializer<Self>> {
        let list = List::new();
        list.reserve(capacity)?;
        let object = Ref::new(list);
        Ok(VmObject::with(object.clone(), Self(object)))
    }

    /// The number of its elements.
    #[getter]
    fn size(&self) -> usize {
        self.list().len()
    }

    fn __len__(&self) -> usize {
        self.size()
    }

    /// Adds a 64-bit integer.
    fn push_int(&self, value: i64) -> Result<()> {
        Ok(self.list().push(value)?)
    }

    /// Adds a 64-bit float.
    fn push_float(&self, value: f64) -> Result<()> {
        Ok(self.list().push(value)?)
    }

    /// Adds a list, which isn't copied.
    fn push_list(&self, value: &Self) -> Result<()> {
        Ok(self.list().push(value.0.clone())?)
    }

    /// Adds a `VmRef`, or an object that has one.
    fn push_ref(&self, r#ref: &Bound<'_, PyAny>) -> Result<()> {
        match object_of(r#ref)? {
            Some(object) => Ok(self.list().push(object)?),
            None => raise!(PyTypeError, "expected an object of the VM, found {}", show(r#ref)),
        }
    }

    /// An element: a number, None or a `VmRef`.
    fn get_variant<'py>(&self, py: Python<'py>, index: isize) -> Result<Bound<'py, PyAny>> {
        Ok(to_python(py, &self.item(index)?)?)
    }

    /// An element that is an object.
    fn get_as_ref(&self, index: isize) -> Result<VmRef> {
        match self.item(index)? {
            vm::Value::Ref(object) => Ok(VmRef(object)),
            other => {
                raise!(PyValueError, "list element is not a ref, but an {}", other.value_type())
            }
        }
    }

    /// An element as an instance of a class, or None if it is an object of another.
    fn get_as_object<'py>(
        &self,
        index: isize,
        clazz: &Bound<'py, PyAny>,
    ) -> Result<Bound<'py, PyAny>> {
        Ok(clazz.call_method1("__iree_vm_cast__", (self.get_as_ref(index)?,))?)
    }

    /// An element that is a list.
    fn get_as_list<'py>(&self, py: Python<'py>, index: isize) -> Result<Bound<'py, Self>> {
        let VmRef(object) = self.get_as_ref(index)?;
        object.get::<List>()?;
        Ok(Self::wrap(py, object)?)
    }

    /// An element as plain data, with a tensor's bytes.
    fn get_serialized_trace_value<'py>(
        &self,
        py: Python<'py>,
        index: isize,
    ) -> Result<Bound<'py, PyDict>> {
        record(py, &self.item(index)?, 0)
    }

    fn __repr__(&self) -> String {
        format!(
            "<VmVariantList({}): [{}]>",
            self.size(),
            contents(self.list(), &mut vec![self.0.clone()])
        )
    }
}

fn record<'py>(py: Python<'py>, value: &vm::Value, depth: usize) -> Result<Bound<'py, PyDict>> {
    let fields = PyDict::new(py);
    let vm::Value::Ref(object) = value else {
        fields.set_item(value.value_type().to_string(), to_python(py, value)?)?;
        fields.set_item("type", "value")?;
        return Ok(fields);
    };
    fields.set_item("type", object.type_name().unwrap_or("null"))?;
    if let Some(list) = object.downcast::<List>().filter(|_| depth < MOST_NESTING) {
        let items = list.to_vec().into_iter().map(|item| record(py, &item, depth + 1));
        fields.set_item("items", items.collect::<Result<Vec<_>>>()?)?;
    } else if let Some(view) = bindings::as_view(object) {
        fields.set_item("shape", view.shape())?;
        fields.set_item("element_type", view.element_type().to_string())?;
        fields.set_item("contents", PyBytes::new(py, &blocking(py, || view.buffer().to_vec())?))?;
    } else if !object.is_null() {
        raise!(PyValueError, "{object} can't be serialized, at a depth of {depth}")
    }
    Ok(fields)
}

/// `open` has the lists that this one is inside of.
fn contents(list: &List, open: &mut Vec<Ref>) -> String {
    let describe = |value: vm::Value| match value {
        vm::Value::I32(number) => number.to_string(),
        vm::Value::I64(number) => number.to_string(),
        vm::Value::F32(number) => format!("{number:.6}"),
        vm::Value::F64(number) => format!("{number:.6}"),
        vm::Value::Ref(object) => {
            if let Some(buffer) = bindings::as_buffer(&object) {
                format!("HalBuffer({})", buffer.len())
            } else if let Some(view) = bindings::as_view(&object) {
                let dims: Vec<_> = view.shape().iter().map(u64::to_string).collect();
                format!("HalBufferView({}:{})", dims.join("x"), hex_code(view.element_type()))
            } else if let Some(fence) = bindings::as_fence(&object) {
                format!("fence({})", fence.len())
            } else if let Some(list) = object.downcast::<List>() {
                if open.contains(&object) || open.len() > MOST_NESTING {
                    return "List[...circular...]".to_owned();
                }
                open.push(object.clone());
                let text = format!("List[{}]", contents(list, open));
                open.pop();
                text
            } else {
                object.type_name().unwrap_or("None").to_owned()
            }
        }
    };
    list.to_vec().into_iter().map(describe).collect::<Vec<_>>().join(", ")
}
