//! Refuses a function on `f16` tensors that was compiled for a Vulkan target without them.
//!
//! The compiler then makes kernels that take such a tensor for `f32`. A driver refuses those whose
//! names mention `f16`, but a copy or a fused conversion doesn't, and only the function's type tells.

use halvik_base::{Result, ensure};
use halvik_hal::{Device, ElementType};
use halvik_vm::Module;

use super::dry_run::declaration;
use crate::Requirements;

/// How the formats of Vulkan's executables begin.
const FORMAT: &str = "vulkan-spirv-";
const FLAG: &str = "--iree-vulkan-target-features=spirv:v1.3,cap:Shader,cap:Float16,cap:Int16,\
    cap:Int8,cap:StorageBuffer16BitAccess,cap:StorageBuffer8BitAccess,ext:SPV_KHR_8bit_storage";

pub(crate) fn check(module: &Module, devices: &[Device]) -> Result<()> {
    let targets = module.messages().filter(|text| has(text, b"#iree_gpu.target<"));
    let mut targets = targets.filter(|text| has(text, FORMAT.as_bytes()));
    // The quick questions come first: finding a function's types may mean interpreting it.
    if !targets.any(|text| !has(text, b"b16") && !has(text, b"16BitAccess"))
        || !module.bytecode().any(|code| has(code, &ElementType::F16.code().to_le_bytes()))
    {
        return Ok(());
    }
    let chosen = Requirements::of(module).assign(devices).unwrap_or_default();
    if !chosen.iter().flatten().any(|target| target.format.starts_with(FORMAT)) {
        return Ok(());
    }
    let executables = module.rodata().filter(|data| data.starts_with(b"VKE1"));
    let names = executables.flat_map(|data| data.split(|byte| !byte.is_ascii_graphic()));
    let names = names.filter_map(|name| str::from_utf8(name).ok()?.rsplit_once("_dispatch_"));
    // A kernel is named after the function that it was first found in.
    let owners: std::collections::HashSet<_> = names.map(|(owner, _)| owner).collect();
    for export in module.exports().iter().filter(|it| owners.contains(it.name())) {
        let declaration = declaration(module, export);
        ensure!(
            !declaration.contains("xf16>") && !declaration.contains("<f16>"),
            FailedPrecondition,
            "{declaration} has f16 tensors, but was compiled for a Vulkan target without them, so \
             its results would be wrong; compile it with IREE 3.14 for the default Vulkan target, \
             with {FLAG}"
        );
    }
    Ok(())
}

fn has(text: &[u8], part: &[u8]) -> bool {
    text.windows(part.len()).any(|window| window == part)
}
