//! What the compiler is told of the devices. Each describes itself, through its queries.

use halvik_base::{Result, bail};
use halvik_hal::Device;

use crate::cuda::{self, Cuda};
use crate::{Options, Portable};

/// The features that change the code of a kernel, by LLVM's names.
const CPU_FEATURES: &str = "sse3 ssse3 sse4.1 sse4.2 popcnt avx f16c fma avx2 bmi bmi2 lzcnt movbe \
    avxvnni avx512f avx512cd avx512vl avx512dq avx512bw avx512vbmi avx512vnni avx512bf16 \
    neon fullfp16 fp16fml dotprod i8mm bf16";
/// For each architecture, its triple and its least processor.
const ARCHITECTURES: [(&str, &str, &str); 2] = [
    ("x86_64", "x86_64-unknown-unknown-eabi-elf", "x86-64"),
    ("arm_64", "aarch64-unknown-unknown-eabi-elf", "generic"),
];
/// The compiler's own default, and what a GPU's 32-bit indices can reach.
const MOST_BUFFER_BYTES: u64 = (1 << 32) - 1;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cpu {
    architecture: &'static str,
    features: Vec<&'static str>,
    /// Whether its executables may import Halvik's own kernels.
    pub(crate) has_kernels: bool,
}

impl Cpu {
    fn any(architecture: &'static str) -> Self {
        Self { architecture, features: Vec::new(), has_kernels: true }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Gpu {
    pub(crate) float64: bool,
    pub(crate) int64: bool,
    /// The size of its subgroups, if it has them and they have only one size.
    pub(crate) subgroup: Option<u32>,
    pub(crate) workgroup_sizes: [u32; 3],
    pub(crate) invocations: u32,
    pub(crate) workgroup_memory: u32,
    pub(crate) largest_buffer: u64,
}

impl Gpu {
    /// What Vulkan, Metal, DirectX 12 and WebGPU all promise.
    const ANY: Self = Self {
        float64: false,
        int64: false,
        subgroup: None,
        workgroup_sizes: [128, 128, 64],
        invocations: 128,
        workgroup_memory: 16 << 10,
        largest_buffer: 256 << 20,
    };

    fn of(device: &Device) -> Self {
        let limit =
            |key: &str| device.query("vulkan.device", key).and_then(|it| it.try_into().ok());
        let has = |key| device.query("vulkan.feature", key) == Some(1);
        let size =
            |axis: usize| limit(&format!("max_compute_workgroup_size_{}", ["x", "y", "z"][axis]));
        Self {
            float64: has("shader_float64"),
            int64: has("shader_int64"),
            subgroup: limit("only_subgroup_size").filter(|size| *size > 1),
            workgroup_sizes: [0, 1, 2].map(|it| size(it).unwrap_or(Self::ANY.workgroup_sizes[it])),
            invocations: limit("max_compute_workgroup_invocations")
                .unwrap_or(Self::ANY.invocations),
            workgroup_memory: limit("max_compute_shared_memory_size")
                .unwrap_or(Self::ANY.workgroup_memory),
            largest_buffer: device.info().max_buffer_size,
        }
    }

    /// What both can do.
    fn and(self, other: Self) -> Self {
        Self {
            float64: self.float64 && other.float64,
            int64: self.int64 && other.int64,
            subgroup: self.subgroup.filter(|_| self.subgroup == other.subgroup),
            workgroup_sizes: [0, 1, 2]
                .map(|it| self.workgroup_sizes[it].min(other.workgroup_sizes[it])),
            invocations: self.invocations.min(other.invocations),
            workgroup_memory: self.workgroup_memory.min(other.workgroup_memory),
            largest_buffer: self.largest_buffer.min(other.largest_buffer),
        }
    }

    /// Every driver has the 8- and 16-bit types, or emulates them.
    fn attribute(&self) -> String {
        let when = |holds: bool, text| if holds { text } else { "" };
        format!(
            "#hal.device.target<\"vulkan\", [#hal.executable.target<\"vulkan-spirv\", \
             \"vulkan-spirv-fb\", {{iree_codegen.target_info = #iree_gpu.target<arch = \"\", \
             features = \"spirv:v1.3,cap:Shader\", wgp = <compute = {}fp32|fp16|{}int32|int16|int8, \
             storage = {}b32|b16|b8, subgroup = {}, subgroup_size_choices = [{}], \
             max_workgroup_sizes = {:?}, max_thread_count_per_workgroup = {}, \
             max_workgroup_memory_bytes = {}, max_workgroup_counts = [65535, 65535, 65535]>>}}>]> \
             : !hal.device",
            when(self.float64, "fp64|"),
            when(self.int64, "int64|"),
            when(self.float64 || self.int64, "b64|"),
            self.subgroup.map_or("none", |_| "shuffle|arithmetic"),
            // With no subgroup operations, this is only the size of a plain kernel's workgroups.
            self.subgroup.unwrap_or(64),
            self.workgroup_sizes,
            self.invocations,
            self.workgroup_memory,
        )
    }
}

/// A module has at most one set of kernels for processors, one of SPIR-V for GPUs, and one for CUDA.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Targets {
    pub(crate) cpu: Option<Cpu>,
    pub(crate) gpu: Option<Gpu>,
    pub(crate) cuda: Option<Cuda>,
    /// Whether the runtime may be IREE's own.
    pub(crate) is_stock: bool,
}

impl Targets {
    pub(crate) fn of(devices: &[Device], options: &Options) -> Result<Self> {
        let portable = &options.portable;
        let mut targets = Self { is_stock: options.stock, ..Self::default() };
        for kind in portable {
            match kind {
                Portable::Cpu(architecture) => targets.add_cpu(Cpu::any(architecture))?,
                Portable::Gpu => targets.gpu = Some(Gpu::ANY),
                Portable::LikeDevices => devices.iter().try_for_each(|it| targets.add(it, true))?,
            }
        }
        if portable.is_empty() {
            devices.iter().try_for_each(|it| targets.add(it, false))?;
        }
        Ok(targets)
    }

    fn add(&mut self, device: &Device, is_portable: bool) -> Result<()> {
        for format in &device.info().formats {
            if format == "vulkan-spirv-fb" {
                let gpu = if is_portable { Gpu::ANY } else { Gpu::of(device) };
                self.gpu = Some(self.gpu.map_or(gpu, |it| it.and(gpu)));
                return Ok(());
            }
            if format == cuda::FORMAT {
                let cuda = if is_portable { Cuda::ANY } else { Cuda::of(device)? };
                self.cuda = Some(self.cuda.map_or(cuda, |it| it.and(cuda)));
                return Ok(());
            }
            let name = format.strip_prefix("embedded-elf-");
            if let Some((architecture, ..)) = ARCHITECTURES.iter().find(|it| name == Some(it.0)) {
                let has = |it: &&str| !is_portable && device.query("hal.cpu", it) == Some(1);
                let features = CPU_FEATURES.split(' ').filter(has).collect();
                let has_kernels = is_portable || device.query("halvik.kernels", "v1") == Some(1);
                return self.add_cpu(Cpu { architecture, features, has_kernels });
            }
        }
        bail!(Unimplemented, "{} loads no format that the compiler makes", device.uri())
    }

    fn add_cpu(&mut self, other: Cpu) -> Result<()> {
        let cpu = self.cpu.get_or_insert_with(|| other.clone());
        if cpu.architecture != other.architecture {
            bail!(InvalidArgument, "a module can be for only one architecture of processor");
        }
        cpu.features.retain(|it| other.features.contains(it));
        cpu.has_kernels &= other.has_kernels;
        Ok(())
    }

    /// Any processor of this machine's architecture.
    pub(crate) fn plain() -> Self {
        let architecture = if cfg!(target_arch = "aarch64") { "arm_64" } else { "x86_64" };
        Self { cpu: Some(Cpu::any(architecture)), ..Self::default() }
    }

    /// Targets that this machine can run in place of these, if it can't run these.
    pub(crate) fn stand_in(&self) -> Option<Self> {
        let (cpu, here) = (self.cpu.as_ref()?, Self::plain().cpu?);
        let is_foreign = cpu.architecture != here.architecture;
        let cpu = Some(Cpu { has_kernels: cpu.has_kernels, ..here });
        is_foreign.then_some(Self { cpu, ..self.clone() })
    }

    pub(crate) fn flags(&self) -> Vec<String> {
        let mut devices = Vec::from_iter(self.gpu.as_ref().map(Gpu::attribute));
        devices.extend(self.cuda.as_ref().map(Cuda::attribute));
        let mut flags = Vec::new();
        if let Some(Cpu { architecture, features, .. }) = &self.cpu {
            devices.push("#hal.device.alias<\"local\"> : !hal.device".into());
            flags.push("--iree-hal-local-target-device-backends=llvm-cpu".into());
            for (_, triple, least) in ARCHITECTURES.iter().filter(|it| it.0 == *architecture) {
                flags.push(format!("--iree-llvmcpu-target-triple={triple}"));
                flags.push(format!("--iree-llvmcpu-target-cpu={least}"));
            }
            let features: Vec<_> = features.iter().map(|it| format!("+{it}")).collect();
            flags.push(format!("--iree-llvmcpu-target-cpu-features={}", features.join(",")));
        }
        flags.push(match &devices[..] {
            [only] => format!("--iree-hal-target-device={only}"),
            all => format!(
                "--iree-hal-target-device=#hal.device.select<[{}]> : !hal.device",
                all.join(", ")
            ),
        });
        if devices.len() > 1 {
            // Linking keeps the code of only one target.
            flags.push("--iree-hal-link-executables=false".into());
        }
        if self.cpu.is_none() && self.gpu.is_some() {
            // Each index then takes one of a kernel's constants, of which there may be only 32.
            flags.push("--iree-stream-resource-index-bits=32".into());
        }
        if let Some(gpu) = self.gpu {
            let most = gpu.largest_buffer.min(MOST_BUFFER_BYTES);
            flags.push(format!("--iree-stream-resource-max-allocation-size={most}"));
        }
        flags
    }
}
