//! Mapped memory. Where the host can't reach a device's, it is a copy that the HAL keeps alike.

use halvik::hal::Buffer;
use pyo3::prelude::*;

use crate::array::over;
use crate::error::{Result, raise};
use crate::interpreter::{Memory, blocking};

/// A buffer's bytes, through the buffer protocol or as an array.
#[pyclass(frozen, extends = Memory, module = "halvik")]
pub struct MappedMemory;

impl MappedMemory {
    pub fn of<'py>(py: Python<'py>, buffer: &Buffer) -> Result<Bound<'py, Self>> {
        let bytes = match buffer.export()? {
            Some(bytes) => bytes,
            None => blocking(py, || buffer.map_bytes())?,
        };
        let memory = PyClassInitializer::from(Memory::new(Some(bytes)));
        Ok(Bound::new(py, memory.add_subclass(Self))?)
    }
}

#[pymethods]
impl MappedMemory {
    /// An array over the start of the memory.
    fn asarray<'py>(
        this: Bound<'py, Self>,
        shape: Vec<u64>,
        numpy_dtype_descr: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let dtype = this.py().import("numpy")?.call_method1("dtype", (numpy_dtype_descr,))?;
        if dtype.getattr("hasobject")?.is_truthy()? {
            raise!(PyValueError, "mapped memory can't hold the objects of dtype {dtype}")
        }
        over(this.into_super(), &shape, &dtype, dtype.getattr("itemsize")?.extract()?)
    }
}
