//! SPIR-V, bare or in the compiler's container: checked, and rewritten for Vulkan and for naga.
#![no_main]

use std::{panic, process};

use halvik_fuzz::{Capped, check_error, mutate_words};
use halvik_shaders::{Kernel, Options, Source};

#[global_allocator]
static ALLOCATOR: Capped<{ 128 << 20 }> = Capped;

libfuzzer_sys::fuzz_target!(init: allow_panics_in_naga(), |data: &[u8]| {
    let mut source = Source::new(if data.starts_with(b"VKE1") { "vulkan-spirv-fb" } else { "spirv" }, data);
    source.constants = &[3, 0];
    for kernel in halvik_shaders::load(&source).inspect_err(check_error).iter().flatten().take(2) {
        prepare(kernel).inspect_err(check_error).ok();
    }
});
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    mutate_words(data, size, most, seed)
});

/// naga expects valid SPIR-V, and Halvik turns its panics into errors. Any other is a finding.
fn allow_panics_in_naga() {
    panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        if !panic.location().is_some_and(|place| place.file().contains("naga-")) {
            process::abort();
        }
    }));
}

fn prepare(kernel: &Kernel) -> halvik::Result<()> {
    let mut options = Options::default();
    // The size of a workgroup is in the input, so the fuzzer can choose.
    if kernel.workgroup_size()[0] != 64 {
        (options.all_writable, options.workgroup_base) = (true, true);
        options.windows = kernel.windows(&vec![1000; kernel.bindings().len()], 512)?;
    }
    kernel.spirv(&options)?;
    kernel.naga(&options).map(drop)
}
