//! The little of NumPy's C API that a call needs. These parts are the same in NumPy 1 and 2.

use std::ffi::{c_int, c_void};
use std::{ptr, slice};

use halvik::hal::HostBytes;
use pyo3::ffi::{self, PyObject, PyTypeObject};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCapsule, PyType};
use smallvec::SmallVec;

use crate::error::raise;
use crate::interpreter::Memory;

const C_CONTIGUOUS: c_int = 1;
const WRITEABLE: c_int = 0x400;

/// The start of `PyArrayObject`.
#[repr(C)]
struct Fields {
    object: PyObject,
    data: *mut u8,
    rank: c_int,
    shape: *const isize,
    strides: *const isize,
    base: *mut PyObject,
    dtype: *mut PyObject,
    flags: c_int,
}

type NewFromDescr = unsafe extern "C" fn(
    *mut PyTypeObject,
    *mut PyObject,
    c_int,
    *const isize,
    *const isize,
    *mut c_void,
    c_int,
    *mut PyObject,
) -> *mut PyObject;
type SetBaseObject = unsafe extern "C" fn(*mut PyObject, *mut PyObject) -> c_int;

struct Api {
    ndarray: Py<PyType>,
    new_from_descr: NewFromDescr,
    set_base_object: SetBaseObject,
}

fn api(py: Python<'_>) -> PyResult<&Api> {
    static API: PyOnceLock<Api> = PyOnceLock::new();
    API.get_or_try_init(py, || {
        let core = py.import("numpy._core._multiarray_umath");
        let core = core.or_else(|_| py.import("numpy.core._multiarray_umath"))?;
        let table = core.getattr("_ARRAY_API")?.cast_into::<PyCapsule>()?.pointer_checked(None)?;
        let table = table.cast::<*const c_void>();
        // SAFETY: the first entry gives the ABI's version, in every version.
        let version = unsafe { table.cast::<extern "C" fn() -> u32>().read()() } >> 24;
        if !(1..=2).contains(&version) {
            raise!(PyImportError, "this NumPy has ABI version {version}, but Halvik needs 1 or 2")
        }
        // SAFETY: these are the functions' places in NumPy's table, which is never unloaded.
        let (new_from_descr, set_base_object) =
            unsafe { (table.add(94).cast().read(), table.add(282).cast().read()) };
        let ndarray = core.getattr("ndarray")?.cast_into()?.unbind();
        Ok(Api { ndarray, new_from_descr, set_base_object })
    })
}

pub fn is_ndarray(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    let ndarray = api(object.py())?.ndarray.as_ptr().cast();
    // SAFETY: both are live objects, and the GIL is held.
    Ok(unsafe { ffi::PyObject_TypeCheck(object.as_ptr(), ndarray) } != 0)
}

/// A row-major `ndarray`.
pub struct Dense<'a, 'py> {
    pub dtype: Bound<'py, PyAny>,
    pub shape: SmallVec<[u64; 6]>,
    data: *const u8,
    _array: &'a Bound<'py, PyAny>,
}

impl<'a, 'py> Dense<'a, 'py> {
    pub fn of(object: &'a Bound<'py, PyAny>) -> PyResult<Option<Self>> {
        if !is_ndarray(object)? {
            return Ok(None);
        }
        // SAFETY: an `ndarray` begins with these fields, and has a dimension for each of its rank.
        unsafe {
            let fields = &*object.as_ptr().cast::<Fields>();
            Ok((fields.flags & C_CONTIGUOUS != 0).then(|| Self {
                dtype: Bound::from_borrowed_ptr(object.py(), fields.dtype),
                shape: (0..fields.rank as usize)
                    .map(|axis| *fields.shape.add(axis) as u64)
                    .collect(),
                data: fields.data,
                _array: object,
            }))
        }
    }

    /// Its elements, if its dtype is one that has an element type.
    pub fn elements(&self) -> PyResult<Option<(halvik::ElementType, &'a [u8])>> {
        Ok(super::dtype::element_type(&self.dtype)?.map(|element_type| {
            let size = u64::from(element_type.bits().div_ceil(8));
            match self.shape.iter().fold(size, |all, &dim| all.wrapping_mul(dim)) {
                0 => (element_type, &[][..]),
                length => {
                    // SAFETY: the array is dense, has elements of this size, and lives for `'a`.
                    (element_type, unsafe { slice::from_raw_parts(self.data, length as usize) })
                }
            }
        }))
    }
}

/// An `ndarray` over the start of `memory`, which it keeps alive. `dtype` holds no objects, and
/// has `item_size` bytes.
pub fn over<'py>(
    memory: Bound<'py, Memory>,
    shape: &[u64],
    dtype: &Bound<'py, PyAny>,
    item_size: u64,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, api) = (memory.py(), api(memory.py())?);
    let needed = shape.iter().try_fold(item_size, |all, &dim| all.checked_mul(dim));
    let fits = |bytes: &&HostBytes| needed.is_some_and(|needed| needed <= bytes.len() as u64);
    let Some(bytes) = memory.get().bytes().filter(fits) else {
        let length = memory.get().bytes().map_or(0, HostBytes::len);
        raise!(
            PyValueError,
            "an array of {dtype} with shape {shape:?} doesn't fit in {length} bytes"
        )
    };
    let dims: SmallVec<[isize; 6]> =
        shape.iter().map(|&dim| dim.try_into().unwrap_or(-1)).collect();
    let flags = if bytes.is_writable() { WRITEABLE } else { 0 };
    // SAFETY: the elements fit in the memory, which the array keeps as its base. Each call takes
    // over the reference that it is given, and NumPy checks the shape.
    unsafe {
        let array = (api.new_from_descr)(
            api.ndarray.as_ptr().cast(),
            dtype.clone().into_ptr(),
            dims.len() as c_int,
            dims.as_ptr(),
            ptr::null(),
            bytes.address().cast(),
            flags,
            ptr::null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?;
        match (api.set_base_object)(array.as_ptr(), memory.into_ptr()) {
            0 => Ok(array),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

/// New memory that `fill` writes.
pub fn filled(
    length: u64,
    fill: impl FnOnce(&mut [u8]) -> halvik::Result<()>,
) -> halvik::Result<HostBytes> {
    let bytes = HostBytes::zeroed(length.try_into().unwrap_or(usize::MAX))?;
    // SAFETY: they are new, so nothing else refers to them.
    fill(unsafe { slice::from_raw_parts_mut(bytes.address(), bytes.len()) })?;
    Ok(bytes)
}
