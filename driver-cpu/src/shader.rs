//! WGSL and SPIR-V executables, whose kernels are compiled to machine code as they are loaded.

use std::ops::Range;

use halvik_base::parallel;
use halvik_driver_api::{BindingAccess, BindingInfo, ExecutableSource, KernelInfo, Result, ensure};
use halvik_jit::{Binding, Dispatch, SUBGROUP_SIZE};
use halvik_shaders::{Feature, Language, Options, Prepared, RETARGET, Slot};
use smallvec::SmallVec;

use crate::executable::Call;

pub(crate) use halvik_shaders::FORMATS;

/// Translators recurse through nested blocks, and a caller's own stack may be tiny.
const COMPILER_STACK: usize = 16 << 20;

pub(crate) struct Shaders(Vec<Kernel>);

struct Kernel {
    code: halvik_jit::Kernel,
    slots: Vec<Slot>,
    /// What the length of a binding is rounded up to a multiple of.
    granule: usize,
}

impl Shaders {
    /// Compiles every kernel, on up to `threads` threads.
    pub(crate) fn load(
        source: &ExecutableSource<'_>,
        threads: usize,
    ) -> Result<(Self, Vec<KernelInfo>)> {
        let is_native = |feature| !matches!(feature, Feature::Int8 | Feature::Storage8);
        let kernels = halvik_shaders::load(source)?.into_iter().map(|it| it.emulating(is_native));
        let kernels = kernels.collect::<Result<Vec<_>>>()?;
        let compiled =
            parallel::map(kernels.iter(), threads, Some(COMPILER_STACK), Kernel::compile);
        let compiled = compiled.map_err(|error| match source.label {
            "" => error,
            label => error.context(label.escape_debug()),
        })?;
        Ok((Self(compiled), kernels.iter().map(describe).collect()))
    }

    /// # Safety
    /// As for [`Executable::run`](crate::executable::Executable::run).
    pub(crate) unsafe fn run(&self, call: &Call<'_>, workgroups: Range<u64>) -> Result<()> {
        let kernel = &self.0[call.kernel];
        let bindings = kernel.slots.iter().map(|slot| {
            let length = call.lengths[slot.binding].next_multiple_of(kernel.granule);
            Binding::new(call.addresses[slot.binding], length)
        });
        let bindings: SmallVec<[Binding; 16]> = bindings.collect();
        // SAFETY: the host has checked the bindings' access and alignment against `describe`. A
        // rounded length ends in the aligned word that the binding ends in, so on the same page.
        unsafe { kernel.code.run(&Dispatch::new(&bindings, call.constants, call.grid), workgroups) }
    }
}

impl Kernel {
    fn compile(kernel: &halvik_shaders::Kernel) -> Result<Self> {
        use Feature::*;
        let name = kernel.name().escape_debug();
        kernel.require(|feature| {
            matches!(feature, Float16 | Float64 | Int16 | Int64 | Storage16 | Subgroups)
                || matches!(feature, Int64Atomics | Float32Atomics | IntegerDotProduct)
        })?;
        let size = kernel.subgroup_size().unwrap_or(SUBGROUP_SIZE);
        ensure!(
            size == SUBGROUP_SIZE,
            FailedPrecondition,
            "kernel `{name}` needs subgroups of {size}, and this device's have {SUBGROUP_SIZE}{RETARGET}"
        );
        let Prepared { code: ir, layout, .. } = kernel.naga(&Options::default())?;
        let code = halvik_jit::Kernel::compile(&ir.module, &ir.info);
        Ok(Self {
            code: code.map_err(|error| error.context(format_args!("kernel `{name}`")))?,
            slots: layout.slots,
            // `iree-compile` reaches bytes through the words that hold them, the last one too.
            granule: if kernel.language() == Language::Spirv { 4 } else { 1 },
        })
    }
}

fn describe(kernel: &halvik_shaders::Kernel) -> KernelInfo {
    let alignment = if kernel.features().contains(&Feature::Int64Atomics) { 8 } else { 4 };
    let bindings = kernel.bindings().iter().map(|binding| {
        let access = if binding.writable { BindingAccess::Write } else { BindingAccess::Read };
        let mut info = BindingInfo::new(alignment, access);
        (info.min_length, info.max_length) = (binding.min_length, Binding::MAX_LENGTH / 4 * 4);
        info
    });
    let mut info = KernelInfo::new(kernel.name(), kernel.constant_count(), bindings.collect());
    info.workgroup_size = kernel.workgroup_size();
    info
}
