//! WGSL: read, prepared for each kind of driver, written as SPIR-V and GLSL, and compiled for the
//! CPU. The code is never run.
#![no_main]

use std::{panic, process};

use halvik_fuzz::{Capped, check_error};
use halvik_shaders::{ENTRY_POINT, Ir, Kernel, Options, Size, Source};
use naga::back::{glsl, spv};

#[global_allocator]
static ALLOCATOR: Capped<{ 512 << 20 }> = Capped;

/// With coverage counters and its verifier, Cranelift takes seconds over a larger kernel.
const MAX_COMPILED: u64 = 2000;

libfuzzer_sys::fuzz_target!(init: allow_panics_in_naga(), |data: &[u8]| {
    let loaded = halvik_shaders::load(&Source::new("wgsl", data));
    for kernel in loaded.inspect_err(check_error).iter().flatten().take(2) {
        let size = kernel.size().expect("the kernel is WGSL");
        if size.check(Size::GPU).inspect_err(check_error).is_ok() {
            for_gpus(kernel).inspect_err(check_error).ok();
        }
        if size.operations <= MAX_COMPILED {
            for_the_cpu(kernel).inspect_err(check_error).ok();
        }
    }
});

/// Halvik turns naga's panics into errors. Any other is a finding.
fn allow_panics_in_naga() {
    panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        if !panic.location().is_some_and(|place| place.file().contains("naga-")) {
            process::abort();
        }
    }));
}

fn for_the_cpu(kernel: &Kernel) -> halvik::Result<()> {
    let ir = kernel.naga(&Options::default())?.code;
    halvik_jit::Kernel::compile(&ir.module, &ir.info).map(drop)
}

fn for_gpus(kernel: &Kernel) -> halvik::Result<()> {
    let mut options = Options::default();
    (options.all_writable, options.plain_immediates) = (true, true);
    // The size of a workgroup is in the input, so the fuzzer can choose.
    let choice = kernel.workgroup_size()[0];
    options.workgroup_base = choice != 2;
    if choice == 3 {
        options.windows = kernel.windows(&vec![1000; kernel.bindings().len()], 512)?;
    }
    let mut prepared = kernel.naga(&options)?;
    if kernel.has_loops() {
        prepared.check_loops()?;
    }
    let Ir { module, info, .. } = &prepared.code;
    spv::write_vec(module, info, &spv::Options::default(), None).ok();
    if kernel.features().is_empty() {
        write_glsl(&prepared.code.for_opengl(true)?).ok();
    }
    Ok(())
}

fn write_glsl(Ir { module, info, .. }: &Ir) -> Result<(), glsl::Error> {
    let options = glsl::Options {
        version: glsl::Version::Desktop(430),
        zero_initialize_workgroup_memory: false,
        ..Default::default()
    };
    let entry = glsl::PipelineOptions {
        shader_stage: naga::ShaderStage::Compute,
        entry_point: ENTRY_POINT.into(),
        multiview: None,
    };
    let mut writer =
        glsl::Writer::new(String::new(), module, info, &options, &entry, Default::default())?;
    writer.write().map(drop)
}
