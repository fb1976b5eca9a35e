//! Element types as NumPy's dtypes.

use halvik::ElementType as T;
use halvik::hal::ElementKind;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::error::raise;

/// How many of [`TYPES`] NumPy has itself. The rest are those of `ml_dtypes`, which is slow to
/// import.
const OWN: usize = 14;
const TYPES: [(T, &str); 31] = [
    (T::F32, "float32"),
    (T::SI32, "int32"),
    (T::SI64, "int64"),
    (T::F16, "float16"),
    (T::F64, "float64"),
    (T::BOOL, "bool"),
    (T::SI8, "int8"),
    (T::SI16, "int16"),
    (T::UI8, "uint8"),
    (T::UI16, "uint16"),
    (T::UI32, "uint32"),
    (T::UI64, "uint64"),
    (T::COMPLEX64, "complex64"),
    (T::COMPLEX128, "complex128"),
    (T::BF16, "bfloat16"),
    (T::F8E3M4, "float8_e3m4"),
    (T::F8E4M3, "float8_e4m3"),
    (T::F8E4M3B11FNUZ, "float8_e4m3b11fnuz"),
    (T::F8E4M3FN, "float8_e4m3fn"),
    (T::F8E4M3FNUZ, "float8_e4m3fnuz"),
    (T::F8E5M2, "float8_e5m2"),
    (T::F8E5M2FNUZ, "float8_e5m2fnuz"),
    (T::F8E8M0FNU, "float8_e8m0fnu"),
    (T::F6E2M3FN, "float6_e2m3fn"),
    (T::F6E3M2FN, "float6_e3m2fn"),
    (T::F4E2M1FN, "float4_e2m1fn"),
    (T::COMPLEX32, "complex32"),
    (with_bits(T::SI8, 2), "int2"),
    (with_bits(T::SI8, 4), "int4"),
    (with_bits(T::UI8, 2), "uint2"),
    (with_bits(T::UI8, 4), "uint4"),
];

static DTYPES: [PyOnceLock<Py<PyAny>>; TYPES.len()] = [const { PyOnceLock::new() }; TYPES.len()];

const fn with_bits(family: T, bits: u32) -> T {
    T::from_code(family.code() - family.bits() + bits)
}

fn dtype_at(py: Python<'_>, index: usize) -> PyResult<&Bound<'_, PyAny>> {
    let make = || {
        let (dtype, name) = (py.import("numpy")?.getattr("dtype")?, TYPES[index].1);
        match index < OWN {
            true => dtype.call1((name,)),
            false => dtype.call1((py.import("ml_dtypes")?.getattr(name)?,)),
        }
    };
    Ok(DTYPES[index].get_or_try_init(py, || make().map(Bound::unbind))?.bind(py))
}

pub fn prepare(py: Python<'_>) -> PyResult<()> {
    (0..OWN).try_for_each(|index| dtype_at(py, index).map(drop))
}

pub fn dtype(py: Python<'_>, element_type: T) -> PyResult<&Bound<'_, PyAny>> {
    let wanted = match element_type.kind() {
        // One bit is a packed boolean.
        ElementKind::Signless if element_type.bits() == 1 => T::BOOL,
        ElementKind::Signless => with_bits(T::SI8, element_type.bits()),
        _ => element_type,
    };
    match TYPES.iter().position(|it| it.0 == wanted) {
        Some(index) => dtype_at(py, index),
        None => raise!(PyValueError, "NumPy has no dtype for {element_type} elements"),
    }
}

/// The element type with the very bytes of `dtype`, if there is one.
pub fn element_type(dtype: &Bound<'_, PyAny>) -> PyResult<Option<T>> {
    let py = dtype.py();
    // Nearly every array's dtype is one of a few shared objects.
    if let Some(index) = DTYPES.iter().position(|it| it.get(py).is_some_and(|it| it.is(dtype))) {
        return Ok(Some(TYPES[index].0));
    }
    let name: String = dtype.getattr(intern!(py, "name"))?.extract()?;
    match TYPES.iter().position(|it| it.1 == name) {
        Some(index) if dtype_at(py, index)?.eq(dtype)? => Ok(Some(TYPES[index].0)),
        _ => Ok(None),
    }
}

/// The dtype of an element type.
#[pyfunction]
pub fn dtype_of(py: Python<'_>, element_type: u32) -> PyResult<Bound<'_, PyAny>> {
    dtype(py, T::from_code(element_type)).cloned()
}

/// The element type of a dtype, or None.
#[pyfunction]
pub fn element_type_of(dtype: &Bound<'_, PyAny>) -> PyResult<Option<u32>> {
    Ok(element_type(dtype)?.map(T::code))
}
