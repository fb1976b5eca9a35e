//! The VM's own buffers of host bytes.

use std::ffi::c_int;

use halvik::vm::{self, Ref, SharedBytes};
use pyo3::ffi;
use pyo3::prelude::*;

use crate::error::Result;
use crate::object::{Cast, VmObject, VmRef};

/// Bytes in host memory that a program can use. `memoryview` shows them.
#[pyclass(frozen, extends = VmObject, module = "halvik")]
pub struct VmBuffer;

impl VmBuffer {
    /// The first byte, the length, and whether they can be written. They stay where they are.
    fn bytes(this: &Bound<'_, Self>) -> Result<(*mut u8, usize, bool)> {
        let object = this.as_super().get().object();
        let buffer = object.get::<vm::Buffer>()?;
        let (address, is_writable) = buffer.address()?;
        Ok((address, buffer.len(), is_writable))
    }
}

#[pymethods]
impl VmBuffer {
    #[classattr]
    const _TYPE_NAME: &'static str = "vm.buffer";

    #[staticmethod]
    fn __iree_vm_cast__<'py>(py: Python<'py>, reference: &VmRef) -> Cast<'py, Self> {
        let object = &reference.0;
        object
            .downcast::<vm::Buffer>()
            .map(|_| Bound::new(py, VmObject::with(object.clone(), Self)))
            .transpose()
    }

    /// It holds zeros at first. Programs need no `alignment`, so it has no effect.
    #[new]
    #[pyo3(signature = (length, alignment=0, mutable=true))]
    fn new(length: u64, alignment: u64, mutable: bool) -> Result<PyClassInitializer<Self>> {
        let (mut buffer, _) = (vm::Buffer::zeroed(length)?, alignment);
        if !mutable {
            buffer = SharedBytes::new(vec![0; buffer.len()]).into();
        }
        Ok(VmObject::with(Ref::new(buffer), Self))
    }

    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let (address, length, writable) = Self::bytes(&this)?;
        // SAFETY: the interpreter gives a view to fill, which then keeps `this` and so the bytes.
        match unsafe {
            ffi::PyBuffer_FillInfo(
                view,
                this.as_ptr(),
                address.cast(),
                length as isize,
                (!writable).into(),
                flags,
            )
        } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }

    fn __repr__(this: &Bound<'_, Self>) -> Result<String> {
        let (address, length, _) = Self::bytes(this)?;
        Ok(format!("<VmBuffer size {length} at {address:p}>"))
    }
}
