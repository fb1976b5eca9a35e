//! The seam between scheduling and executable formats: load one, and run a range of workgroups.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use halvik_driver_api::{ExecutableSource, KernelInfo, Result, bail, ensure};

use crate::imports::Imports;
use crate::scratch::Scratch;
#[cfg(feature = "jit")]
use crate::shader;
use crate::{elf, vmvx};

/// The formats that this driver compiles or interprets itself, and so checks every access of.
pub(crate) fn checked_formats() -> impl Iterator<Item = &'static str> {
    let shaders: &[&str] = std::cfg_select! {
        feature = "jit" => shader::FORMATS,
        _ => &[],
    };
    shaders.iter().copied().chain([vmvx::FORMAT])
}

/// The formats that [`Executable::load`] takes, the fastest first.
pub(crate) fn formats() -> Vec<String> {
    elf::native_formats().chain(checked_formats()).map(str::to_owned).collect()
}

pub(crate) struct Executable {
    /// Never reused, unlike its address, so measurements can be filed under it.
    pub(crate) id: u64,
    code: Code,
}

enum Code {
    Elf(elf::Library),
    #[cfg(feature = "jit")]
    Shaders(shader::Shaders),
    Vmvx(vmvx::Kernels),
}

/// What all workgroups of one dispatch are given.
pub(crate) struct Call<'a> {
    pub(crate) kernel: usize,
    /// The workgroup counts, none of which is 0.
    pub(crate) grid: [u32; 3],
    pub(crate) constants: &'a [u32],
    /// Each binding's address, which is valid even for an empty one.
    pub(crate) addresses: &'a [*mut u8],
    /// Each binding's length in bytes.
    pub(crate) lengths: &'a [usize],
}

impl Executable {
    /// `threads` is how many workgroups may run at once.
    pub(crate) fn load(
        source: &ExecutableSource<'_>,
        threads: usize,
        imports: &Imports,
    ) -> Result<(Self, Vec<KernelInfo>)> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        #[cfg(feature = "jit")]
        if shader::FORMATS.contains(&source.format) {
            let (shaders, kernels) = shader::Shaders::load(source, threads)?;
            return Ok((Self { id, code: Code::Shaders(shaders) }, kernels));
        }
        let is_vmvx = source.format == vmvx::FORMAT;
        ensure!(
            is_vmvx || elf::native_formats().any(|it| it == source.format),
            Unimplemented,
            "this processor can't run `{}` executables; it takes: {}",
            source.format.escape_debug(),
            formats().join(", ")
        );
        let load = || {
            if let Some((name, _)) = source.overrides.first() {
                let (name, kind) = (name.escape_debug(), if is_vmvx { "a VMVX" } else { "an ELF" });
                bail!(
                    InvalidArgument,
                    "can't override `{name}`: {kind} executable has no named constants"
                );
            }
            if is_vmvx {
                return vmvx::Kernels::load(source).map(|(it, kernels)| (Code::Vmvx(it), kernels));
            }
            let loaded = elf::Library::load(source, threads, |table| imports.resolve(table));
            loaded.map(|(it, kernels)| (Code::Elf(it), kernels))
        };
        let (code, kernels) = load().map_err(|error| match source.label {
            "" => error,
            label => error.context(label.escape_debug()),
        })?;
        Ok((Self { id, code }, kernels))
    }

    /// Runs some of a dispatch's workgroups, which are numbered with x changing fastest.
    ///
    /// # Safety
    /// `call` meets the kernel's [`KernelInfo`], its bindings are valid, and `workgroups` lies
    /// inside its grid.
    pub(crate) unsafe fn run(
        &self,
        call: &Call<'_>,
        workgroups: Range<u64>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        match &self.code {
            // SAFETY: the caller's promise.
            Code::Elf(library) => unsafe { library.run(call, workgroups, scratch) },
            #[cfg(feature = "jit")]
            // SAFETY: as above.
            Code::Shaders(shaders) => unsafe { shaders.run(call, workgroups) },
            // SAFETY: as above.
            Code::Vmvx(kernels) => unsafe { kernels.run(call, workgroups) },
        }
    }
}
