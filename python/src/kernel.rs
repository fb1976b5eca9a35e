//! The user's own WGSL, dispatched on arrays.

use halvik::{Constant, Kernel};
use pyo3::prelude::*;

use crate::array::DeviceArrayBase;
use crate::error::Result;
use crate::hal::{HalDevice, HalFence};
use crate::interpreter::blocking;

/// What `Kernel` is made of.
#[pyclass(frozen, module = "halvik._native")]
pub struct KernelBase(Kernel);

#[pymethods]
impl KernelBase {
    #[new]
    fn new(
        device: &Bound<'_, HalDevice>,
        wgsl: &str,
        entry_point: Option<&str>,
        overrides: Vec<(String, String)>,
    ) -> Result<Self> {
        let builder =
            entry_point.into_iter().fold(Kernel::builder(wgsl), |it, name| it.entry_point(name));
        let builder =
            overrides.iter().fold(builder, |it, (name, value)| it.set_override(name, value));
        let target = &device.get().device;
        blocking(device.py(), || builder.build(target)).map(Self)
    }

    #[getter]
    fn name(&self) -> &str {
        &self.0.info().name
    }

    #[getter]
    fn workgroup_size(&self) -> (u32, u32, u32) {
        self.0.info().workgroup_size.into()
    }

    /// The words of the `var<immediate>`, from each number's text and whether it may be bits.
    fn pack(&self, numbers: Vec<(String, bool)>) -> Result<Vec<u32>> {
        let numbers = numbers.into_iter().map(|(text, is_word)| Constant { text, is_word });
        Ok(self.0.pack(&numbers.collect::<Vec<_>>())?)
    }

    fn dispatch<'py>(
        &self,
        py: Python<'py>,
        arrays: Vec<Bound<'py, DeviceArrayBase>>,
        workgroups: [u32; 3],
        constants: Vec<u32>,
    ) -> Result<Bound<'py, HalFence>> {
        let tensors: Vec<_> = arrays.iter().map(|array| &array.get().tensor).collect();
        let done = blocking(py, || self.0.dispatch(workgroups, &constants, &tensors))?;
        Ok(HalFence::wrap(py, done)?)
    }
}
