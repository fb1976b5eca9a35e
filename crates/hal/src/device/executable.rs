//! Loaded executables and their kernels.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use halvik_base::{Result, ensure, error};
use halvik_driver_api::{ExecutableSource, KernelInfo};

use super::Core;
use crate::table::RawExecutable;

pub(crate) struct Loaded {
    pub(crate) core: Arc<Core>,
    pub(crate) raw: RawExecutable,
    kernels: Vec<KernelInfo>,
    by_name: HashMap<String, u32>,
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: it is this device's, and commands that use it hold `self`.
        unsafe { self.core.raw.free_executable(&self.raw) }
    }
}

/// Kernels that are loaded on a device. Cheap to clone.
#[derive(Clone)]
pub struct Executable(pub(crate) Arc<Loaded>);

impl Executable {
    pub(crate) fn load(core: &Arc<Core>, source: &ExecutableSource<'_>) -> Result<Self> {
        core.queue.check_alive()?;
        let formats = &core.info.formats;
        ensure!(
            formats.iter().any(|format| format == source.format),
            Incompatible,
            "the executable's format is `{}`, but {} loads {}",
            source.format.escape_debug(),
            core.uri,
            if formats.is_empty() { "no executables".to_owned() } else { formats.join(", ") }
        );
        let (raw, kernels) = core.raw.load(source)?;
        let names = kernels.iter().enumerate().rev();
        let by_name = names.map(|(index, kernel)| (kernel.name.clone(), index as u32)).collect();
        Ok(Self(Arc::new(Loaded { core: core.clone(), raw, kernels, by_name })))
    }

    /// Its kernels, in order.
    pub fn kernels(&self) -> &[KernelInfo] {
        &self.0.kernels
    }

    /// The kernel with this name.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let index = self.0.by_name.get(name).ok_or_else(|| {
            let names: Vec<_> = self.kernels().iter().map(|kernel| kernel.name.as_str()).collect();
            let hint = halvik_base::did_you_mean(name, names.iter().copied());
            error!(NotFound, "the executable has no kernel {name:?}; it has {names:?}{hint}")
        })?;
        self.kernel_at(*index as usize)
    }

    /// The kernel at this position.
    pub fn kernel_at(&self, index: usize) -> Result<Kernel> {
        let count = self.kernels().len();
        ensure!(
            index < count,
            OutOfRange,
            "there is no kernel {index}: the executable has {count}"
        );
        Ok(Kernel { executable: self.clone(), index: index as u32 })
    }
}

impl fmt::Debug for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.kernels().iter().map(|kernel| &kernel.name)).finish()
    }
}

/// One kernel of an [`Executable`], which it keeps alive.
#[derive(Clone)]
pub struct Kernel {
    pub(crate) executable: Executable,
    pub(crate) index: u32,
}

impl Kernel {
    /// Its position in its executable.
    pub fn index(&self) -> usize {
        self.index as usize
    }

    /// Its name, and what a dispatch must pass.
    pub fn info(&self) -> &KernelInfo {
        &self.executable.kernels()[self.index()]
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.info().name).finish()
    }
}
