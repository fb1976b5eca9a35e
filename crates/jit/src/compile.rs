//! Runs the passes in order, and Cranelift after them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use cranelift_codegen::Context;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use halvik_base::{Error, Result, bail, ensure, error};
use naga::valid::ModuleInfo;
use naga::{Module, ShaderStage};

use crate::analysis::Analysis;
use crate::emit::emit;
use crate::lower::{lower, sees_subgroups};
use crate::prune::prune;
use crate::width::{self, Translation};
use crate::{Kernel, MAX_INVOCATIONS, SUBGROUP_SIZE};

/// The most stack that a kernel's spilled registers may take, on whichever thread runs it.
const MAX_STACK: u32 = 256 << 10;
/// The most scratch memory, which holds the variables and what outlives barriers.
const MAX_SCRATCH: usize = 64 << 20;

impl Kernel {
    /// Compiles the first compute entry point of a module. `info` is what naga's validator gave for
    /// it. Its overrides must have been replaced, and its buffers must be in group 0.
    pub fn compile(module: &Module, info: &ModuleInfo) -> Result<Self> {
        catch_unwind(AssertUnwindSafe(|| compile(module, info)))
            .unwrap_or_else(|payload| Err(Error::from_panic("the kernel compiler", &*payload)))
    }
}

fn compile(module: &Module, info: &ModuleInfo) -> Result<Kernel> {
    let mut entries = module.entry_points.iter().enumerate();
    let Some((index, entry)) = entries.find(|(_, entry)| entry.stage == ShaderStage::Compute)
    else {
        bail!(InvalidArgument, "it has no compute entry point");
    };
    ensure!(
        entry.workgroup_size_overrides.is_none(),
        InvalidArgument,
        "its overrides haven't been given values"
    );
    let invocations = entry.workgroup_size.into_iter().fold(1, u32::saturating_mul);
    ensure!(
        (1..=MAX_INVOCATIONS).contains(&invocations),
        ResourceExhausted,
        "its workgroup size is {:?}; the CPU takes from 1 to {MAX_INVOCATIONS} invocations",
        entry.workgroup_size
    );
    let translate = |lanes| {
        let mut program = lower(module, entry, info.get_entry_point(index), lanes)?;
        let uses = prune(&mut program);
        Ok(Translation { analysis: Analysis::of(&program), program, uses })
    };
    let Translation { program, analysis, uses } = if sees_subgroups(module, entry) {
        translate(SUBGROUP_SIZE as usize)?
    } else {
        width::choose(invocations, translate)?
    };
    let isa = host()?;
    let (function, scratch_bytes) = emit(&program, &analysis, &uses, &**isa);
    ensure!(
        scratch_bytes <= MAX_SCRATCH,
        ResourceExhausted,
        "a workgroup needs {scratch_bytes} bytes of memory; the limit is {MAX_SCRATCH}"
    );

    let mut context = Context::for_function(function);
    let compiled = context.compile(&**isa, &mut Default::default());
    let compiled =
        compiled.map_err(|cause| error!(Internal, "Cranelift refuses it: {:?}", cause.inner))?;
    ensure!(
        compiled.buffer.relocs().is_empty(),
        Unimplemented,
        "it needs instructions that this processor lacks (SSE4.1 on x86)"
    );
    let stack = compiled.buffer.frame_layout().map_or(0, |layout| layout.frame_to_fp_offset);
    ensure!(
        stack <= MAX_STACK,
        ResourceExhausted,
        "it keeps too many values at once: {stack} bytes of stack, and the limit is {MAX_STACK}"
    );
    Kernel::new(compiled.code_buffer(), program.tables, scratch_bytes, program.binding_count)
}

/// Cranelift's back end for this processor.
fn host() -> Result<&'static OwnedTargetIsa> {
    static HOST: OnceLock<Result<OwnedTargetIsa, String>> = OnceLock::new();
    let host = HOST.get_or_init(|| {
        if !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
            return Err("it is neither x86-64 nor AArch64".to_owned());
        }
        let mut flags = settings::builder();
        for (name, value) in [
            ("opt_level", "none"),
            ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
            ("unwind_info", "false"),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
        ] {
            flags.set(name, value).map_err(|cause| cause.to_string())?;
        }
        cranelift_native::builder()?
            .finish(settings::Flags::new(flags))
            .map_err(|it| it.to_string())
    });
    host.as_ref()
        .map_err(|cause| error!(Unimplemented, "can't compile for this processor: {cause}"))
}
