//! Refuses a kernel that the adapter can't run. A Vulkan driver checks none of this, and may crash
//! or compute nonsense instead.

use halvik_driver_api::{Code, Error, Result, ensure};
use halvik_shaders::{Feature, Kernel, Language, RETARGET, Size};
use wgpu::Features;

use crate::gpu::Gpu;
use crate::sharing::ASK_FOR_MORE;

/// SPIR-V's `VariablePointersStorageBuffer` and `VariablePointers`.
const VARIABLE_POINTERS: [u32; 2] = [4441, 4442];
/// SPIR-V's `VulkanMemoryModel` and `VulkanMemoryModelDeviceScope`.
const MEMORY_MODEL: [u32; 2] = [5345, 5346];

/// Whether the kernel's SPIR-V goes to the GPU's driver directly.
pub(crate) fn is_passthrough(gpu: &Gpu, kernel: &Kernel) -> bool {
    gpu.passthrough && kernel.language() == Language::Spirv
}

/// The kernel, with the 8- and 16-bit types that the adapter lacks emulated.
pub(crate) fn emulating(gpu: &Gpu, kernel: Kernel) -> Result<Kernel> {
    let passthrough = is_passthrough(gpu, &kernel);
    kernel.emulating(|feature| has(gpu, feature, passthrough))
}

pub(crate) fn check(gpu: &Gpu, kernel: &Kernel) -> Result<()> {
    kernel.require(|feature| has(gpu, feature, is_passthrough(gpu, kernel)))?;
    let (name, limits) = (kernel.name().escape_debug(), &gpu.limits);
    let advice = if kernel.language() == Language::Spirv { RETARGET } else { "" };

    let is_software = gpu.adapter.info.device_type == wgpu::DeviceType::Cpu;
    let most = if is_software { Size::SOFTWARE } else { Size::GPU };
    let is_small = kernel.size().map_or(Ok(()), |size| size.check(most));
    is_small.map_err(|error| error.context(format_args!("kernel `{name}`")))?;

    // wgpu can't ask for a subgroup size, so the adapter must have no other.
    let sizes = [gpu.adapter.info.subgroup_min_size, gpu.adapter.info.subgroup_max_size];
    if let Some(size) = kernel.subgroup_size() {
        let [least, most] = sizes;
        let found = if least == most { format!("{least}") } else { format!("{least} to {most}") };
        ensure!(
            sizes == [size; 2],
            FailedPrecondition,
            "kernel `{name}` needs subgroups of exactly {size} invocations, and this device's have \
             {found}{advice}"
        );
    }

    let size = kernel.workgroup_size();
    let most = [
        limits.max_compute_workgroup_size_x,
        limits.max_compute_workgroup_size_y,
        limits.max_compute_workgroup_size_z,
    ];
    let total = limits.max_compute_invocations_per_workgroup;
    ensure!(
        std::iter::zip(size, most).all(|(size, most)| size <= most)
            && size.into_iter().fold(1, u32::saturating_mul) <= total,
        FailedPrecondition,
        "kernel `{name}` has workgroups of {size:?}, and this device allows {most:?} and {total} \
         invocations in all{advice}"
    );
    let (memory, most) = (kernel.workgroup_memory(), limits.max_compute_workgroup_storage_size);
    ensure!(
        memory <= most.into(),
        FailedPrecondition,
        "kernel `{name}` uses {memory} bytes of workgroup memory, and this device has {most}{advice}"
    );
    let (constants, most) = (kernel.constant_count(), limits.max_immediate_size / 4);
    ensure!(
        constants <= most,
        FailedPrecondition,
        "kernel `{name}` has {constants} 32-bit constants, and this device allows {most}"
    );
    Ok(())
}

/// A lent device may lack only what the program didn't ask for.
pub(crate) fn advise(gpu: &Gpu, error: Error) -> Error {
    match error.code() {
        code @ (Code::FailedPrecondition | Code::ResourceExhausted) if gpu.is_lent => {
            Error::new(code, format!("{error}\nif the adapter has more, {ASK_FOR_MORE}"))
        }
        _ => error,
    }
}

/// Refuses more buffers than one dispatch can bind.
pub(crate) fn check_slots(gpu: &Gpu, count: usize, checks_loops: bool) -> Result<()> {
    let limits = &gpu.limits;
    let most = limits.max_storage_buffers_per_shader_stage.min(limits.max_bindings_per_bind_group);
    let most = most.saturating_sub(checks_loops.into());
    ensure!(
        count <= most as usize,
        ResourceExhausted,
        "it binds {count} buffers, counting one for each {} bytes of a longer one, and this device \
         allows {most}{}",
        limits.max_storage_buffer_binding_size,
        if checks_loops { " in a kernel with a loop" } else { "" }
    );
    Ok(())
}

/// Refuses SPIR-V that is newer than the device's Vulkan reads.
pub(crate) fn check_spirv_version(gpu: &Gpu, words: &[u32]) -> Result<()> {
    let minor = words.get(1).map_or(0, |version| version >> 8 & 0xff);
    let vulkan = gpu.extras.vulkan_version >> 12 & 0x3ff;
    let most = [0, 3, 5, 6][vulkan.min(3) as usize];
    ensure!(
        minor <= most,
        FailedPrecondition,
        "it is SPIR-V 1.{minor}, and this device's Vulkan 1.{vulkan} reads up to 1.{most}{RETARGET}"
    );
    Ok(())
}

fn has(gpu: &Gpu, feature: Feature, passthrough: bool) -> bool {
    let (any, extras) = (|features| gpu.features.intersects(features), &gpu.extras);
    match feature {
        Feature::Float16 => any(Features::SHADER_F16),
        Feature::Float64 => any(Features::SHADER_F64),
        Feature::Int16 => any(Features::SHADER_I16),
        Feature::Int64 => any(Features::SHADER_INT64),
        Feature::Storage16 => any(Features::SHADER_F16 | Features::SHADER_I16),
        Feature::Int64Atomics => any(Features::SHADER_INT64_ATOMIC_ALL_OPS),
        Feature::Float32Atomics => any(Features::SHADER_FLOAT32_ATOMIC),
        Feature::Subgroups => any(Features::SUBGROUP),
        // naga has none of the rest.
        _ if !passthrough => false,
        Feature::Int8 => extras.int8,
        Feature::Storage8 => extras.storage_8bit,
        Feature::IntegerDotProduct => extras.dot_product,
        Feature::CooperativeMatrix => any(Features::EXPERIMENTAL_COOPERATIVE_MATRIX),
        Feature::Capability(it) if VARIABLE_POINTERS.contains(&it) => extras.variable_pointers,
        // wgpu switches the memory model on with cooperative matrices.
        Feature::Capability(it) if MEMORY_MODEL.contains(&it) => {
            any(Features::EXPERIMENTAL_COOPERATIVE_MATRIX)
        }
        _ => false,
    }
}
