//! The buffer protocol, both ways.

use std::ffi::c_int;
use std::ptr::NonNull;
use std::slice;
use std::sync::Arc;

use halvik::hal::{HostBytes, HostMemory};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;

use super::{Held, Owner};

/// The bytes of a Python object, dense and row-major. It can't move or free them meanwhile.
pub struct Borrowed(Box<ffi::Py_buffer>);

// SAFETY: the fields don't change, and it is only dropped with the GIL: by its maker, or an `Owner`.
unsafe impl Send for Borrowed {}
// SAFETY: as above.
unsafe impl Sync for Borrowed {}

impl Borrowed {
    pub fn new(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut view = Box::new(ffi::Py_buffer::new());
        // SAFETY: the GIL is held, and the view stays where it is. No format is asked for, since
        // `bfloat16` and its kin have none.
        match unsafe {
            ffi::PyObject_GetBuffer(object.as_ptr(), &mut *view, ffi::PyBUF_C_CONTIGUOUS)
        } {
            0 => Ok(Self(view)),
            _ => Err(PyErr::fetch(object.py())),
        }
    }

    pub fn shape(&self) -> Vec<u64> {
        // SAFETY: a view that was asked for with its shape has one entry for each dimension.
        (0..self.0.ndim as usize).map(|axis| unsafe { *self.0.shape.add(axis) } as u64).collect()
    }

    pub fn is_writable(&self) -> bool {
        self.0.readonly == 0
    }

    /// Keeps the object alive for as long as the result is.
    pub fn hold(self, py: Python<'_>) -> PyResult<(Lent, Bound<'_, Owner>)> {
        let (bytes, is_writable) = (NonNull::new(self.0.buf.cast()), self.is_writable());
        let bytes = NonNull::slice_from_raw_parts(
            bytes.unwrap_or(NonNull::dangling()),
            self.0.len as usize,
        );
        let owner = Owner::new(py, self)?;
        Ok((Lent { bytes, is_writable, _owner: owner.clone().into() }, owner))
    }
}

impl AsRef<[u8]> for Borrowed {
    fn as_ref(&self) -> &[u8] {
        match self.0.len {
            0 => &[],
            // SAFETY: the exporter keeps this many bytes here until the view is released.
            length => unsafe { slice::from_raw_parts(self.0.buf.cast(), length as usize) },
        }
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        // SAFETY: the view was filled, and is released once, with the GIL.
        Python::attach(|_| unsafe { ffi::PyBuffer_Release(&mut *self.0) });
    }
}

/// A Python object's bytes, which any thread may use and drop.
pub struct Lent {
    bytes: NonNull<[u8]>,
    is_writable: bool,
    _owner: Held,
}

// SAFETY: the owner keeps the bytes alive, and ordering their uses is the queue's contract.
unsafe impl Send for Lent {}
// SAFETY: as above.
unsafe impl Sync for Lent {}

impl Lent {
    /// They can be written if the object's can.
    pub fn into_host_bytes(self) -> HostBytes {
        let Self { bytes, is_writable, _owner } = self;
        // SAFETY: the owner keeps the bytes alive, and their exporter says who may write them.
        unsafe {
            let memory = HostMemory::new(bytes.cast(), bytes.len(), is_writable);
            HostBytes::from_memory(memory, Arc::new(_owner))
        }
    }
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the owner keeps them alive.
        unsafe { self.bytes.as_ref() }
    }
}

impl AsMut<[u8]> for Lent {
    fn as_mut(&mut self) -> &mut [u8] {
        assert!(self.is_writable, "read-only memory was lent for writing");
        // SAFETY: the owner keeps them alive, and their exporter lets them be written.
        unsafe { self.bytes.as_mut() }
    }
}

/// The base of the classes that show host memory through the buffer protocol.
#[pyclass(frozen, subclass, module = "halvik._native")]
pub struct Memory(Option<HostBytes>);

#[pymethods]
impl Memory {
    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let Some(bytes) = &this.get().0 else {
            crate::error::raise!(PyValueError, "its bytes are in a file, and not in host memory")
        };
        let (length, read_only) = (bytes.len() as isize, c_int::from(!bytes.is_writable()));
        // SAFETY: the interpreter gives a view to fill, which then keeps `this` and so the bytes.
        match unsafe {
            ffi::PyBuffer_FillInfo(
                view,
                this.as_ptr(),
                bytes.address().cast(),
                length,
                read_only,
                flags,
            )
        } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}

impl Memory {
    pub fn new(bytes: Option<HostBytes>) -> Self {
        Self(bytes)
    }

    pub fn bytes(&self) -> Option<&HostBytes> {
        self.0.as_ref()
    }
}

pub fn memoryview(py: Python<'_>, bytes: HostBytes) -> PyResult<Bound<'_, PyMemoryView>> {
    PyMemoryView::from(Bound::new(py, Memory(Some(bytes)))?.as_any())
}
