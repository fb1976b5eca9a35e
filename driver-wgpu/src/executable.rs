//! Loads an executable: checks its kernels, and compiles them side by side.

use std::borrow::Cow;
use std::sync::Arc;

use halvik_base::parallel;
use halvik_driver_api::{
    BindingAccess, BindingInfo, Error, ExecutableSource, KernelInfo, Result, error,
};
use halvik_shaders::{self as shaders, ENTRY_POINT, Language, Layout, Options, Windows};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::adapters::Api;
use crate::buffer::Buffer;
use crate::device::STACK_SIZE;
use crate::gpu::{Gated, Gpu, SharedGpu};
use crate::pipeline::Recipe;
use crate::{loop_limit, requirements};

/// The immediate words with which a dispatch is issued in parts.
const GRID_WORDS: u32 = 6;

pub(crate) fn formats() -> Vec<String> {
    shaders::FORMATS.iter().map(|&format| format.to_owned()).collect()
}

pub(crate) struct Executable {
    pub(crate) kernels: Gated<Vec<Kernel>>,
}

pub(crate) struct Kernel {
    pub(crate) source: shaders::Kernel,
    /// Whether the adapter has room for [`GRID_WORDS`] after the kernel's constants.
    pub(crate) splittable: bool,
    /// Whether it reports loops that the adapter cuts short, in a buffer after its own.
    pub(crate) checks_loops: bool,
    /// One for each way in which its bindings have been cut into windows; most have only one.
    variants: Mutex<FxHashMap<Windows, Arc<Variant>>>,
}

pub(crate) struct Variant {
    pub(crate) pipeline: wgpu::ComputePipeline,
    pub(crate) layout: Layout,
}

impl Executable {
    pub(crate) fn load(
        gpu: &SharedGpu,
        source: &ExecutableSource<'_>,
    ) -> Result<(Self, Vec<KernelInfo>)> {
        let mut request = shaders::Source::new(source.format, source.data);
        request.constants = source.constants;
        request.label = source.label;
        request.overrides = source.overrides;
        let kernels = shaders::load(&request)?
            .into_iter()
            .map(|kernel| Kernel::new(gpu, requirements::emulating(gpu, kernel)?));
        let kernels = kernels.collect::<Result<Vec<_>>>().map(|kernels| gpu.gated(kernels));
        let kernels = kernels.and_then(|kernels| compile_all(gpu, &kernels).map(|()| kernels));
        let kernels = kernels.map_err(|error| requirements::advise(gpu, error));
        let kernels = kernels.map_err(|error| match source.label {
            "" => error,
            label => error.context(label.escape_debug()),
        })?;
        gpu.pipeline_cache.save();
        let infos = kernels.iter().map(|kernel| kernel.info(gpu)).collect();
        Ok((Self { kernels }, infos))
    }
}

/// Compiles each kernel for its shortest bindings, so that a bad one fails the load.
fn compile_all(gpu: &Gpu, kernels: &[Kernel]) -> Result<()> {
    let compile = |kernel: &Kernel| {
        let lengths: Vec<_> = kernel.source.bindings().iter().map(|it| it.min_length).collect();
        kernel.variant(gpu, &lengths).map(drop)
    };
    parallel::map(kernels.iter(), parallel::cores(), Some(STACK_SIZE), compile).map(drop)
}

impl Kernel {
    fn new(gpu: &SharedGpu, source: shaders::Kernel) -> Result<Self> {
        requirements::check(gpu, &source)?;
        let splittable = source.constant_count() + GRID_WORDS <= gpu.limits.max_immediate_size / 4;
        let checks_loops = loop_limit::applies(gpu, &source)?;
        Ok(Self { source, splittable, checks_loops, variants: Mutex::default() })
    }

    fn info(&self, gpu: &Gpu) -> KernelInfo {
        let describe = |binding: &shaders::Binding| {
            let access = if binding.writable { BindingAccess::Write } else { BindingAccess::Read };
            let mut info = BindingInfo::new(gpu.limits.min_storage_buffer_offset_alignment, access);
            info.min_length = binding.min_length;
            // Windows reach past the adapter's limit on one binding.
            info.max_length = Buffer::max_size(gpu);
            info
        };
        let bindings = self.source.bindings().iter().map(describe).collect();
        let mut info = KernelInfo::new(self.source.name(), self.source.constant_count(), bindings);
        info.workgroup_size = self.source.workgroup_size();
        info
    }

    /// The pipeline for bindings of these lengths.
    pub(crate) fn variant(&self, gpu: &Gpu, lengths: &[u64]) -> Result<Arc<Variant>> {
        let limit = gpu.limits.max_storage_buffer_binding_size / 4 * 4;
        let windows = self.source.windows(lengths, limit)?;
        let mut variants = self.variants.lock();
        if let Some(known) = variants.get(&windows) {
            return Ok(known.clone());
        }
        let mut options = Options::default();
        options.all_writable = true;
        options.workgroup_base = self.splittable;
        options.plain_immediates = gpu.adapter.api == Api::Gl;
        options.windows = windows;
        let variant = Arc::new(self.compile(gpu, &options)?);
        variants.insert(options.windows, variant.clone());
        Ok(variant)
    }

    fn compile(&self, gpu: &Gpu, options: &Options) -> Result<Variant> {
        let untrusted = self.source.language() != Language::Spirv;
        let finish = |create: &mut dyn FnMut() -> Result<wgpu::ShaderModule>, layout: Layout| {
            let _turn = gpu.gate.enter();
            requirements::check_slots(gpu, layout.slots.len(), self.checks_loops)?;
            let recipe = Recipe {
                module: &create()?,
                entry_point: ENTRY_POINT,
                bindings: layout.slots.len() + usize::from(self.checks_loops),
                immediate_words: layout.immediate_words,
                zero_workgroup_memory: untrusted,
            };
            Ok(Variant { pipeline: recipe.compile(gpu)?, layout })
        };
        let variant = if requirements::is_passthrough(gpu, &self.source) {
            let mut prepared = self.source.spirv(options)?;
            if self.checks_loops {
                prepared.check_loops().map_err(|error| self.blame(&error))?;
            }
            finish(&mut || passthrough_module(gpu, &prepared.code), prepared.layout)
        } else {
            let mut prepared = self.source.naga(options)?;
            if self.checks_loops {
                prepared.check_loops().map_err(|error| self.blame(&error))?;
            }
            let ir = match gpu.adapter.api {
                Api::Gl => prepared.code.for_opengl(untrusted),
                _ => Ok(prepared.code),
            };
            let mut module = ir.map_err(|error| self.blame(&error))?.module;
            let create = &mut || naga_module(gpu, std::mem::take(&mut module), untrusted);
            finish(create, prepared.layout)
        };
        variant.map_err(|error| self.blame(&error))
    }

    pub(crate) fn blame(&self, error: &Error) -> Error {
        error.context(format_args!("kernel `{}`", self.source.name().escape_debug()))
    }
}

fn passthrough_module(gpu: &Gpu, words: &[u32]) -> Result<wgpu::ShaderModule> {
    requirements::check_spirv_version(gpu, words)?;
    // Only Metal and DirectX read the workgroup size from here.
    let entry =
        wgpu::PassthroughShaderEntryPoint { name: ENTRY_POINT.into(), workgroup_size: (0, 0, 0) };
    let descriptor = wgpu::ShaderModuleDescriptorPassthrough {
        entry_points: vec![entry].into(),
        spirv: Some(words.into()),
        ..Default::default()
    };
    // SAFETY: `halvik_shaders` has checked the module's structure and fixed its interface, and
    // `requirements` its capabilities. Beyond that, SPIR-V is trusted as native code is.
    gpu.checked(|| unsafe { gpu.device.create_shader_module_passthrough(descriptor) })
}

fn naga_module(
    gpu: &Gpu,
    module: shaders::naga::Module,
    untrusted: bool,
) -> Result<wgpu::ShaderModule> {
    let source = wgpu::ShaderSource::Naga(Cow::Owned(module));
    let descriptor = wgpu::ShaderModuleDescriptor { label: None, source };
    let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: untrusted, ..Default::default() };
    let mut created = None;
    let outcome = gpu.checked(|| {
        // SAFETY: the one check left out, and only for SPIR-V, guards against endless loops. It
        // slows every loop, and SPIR-V is trusted not to have one.
        created
            .insert(unsafe { gpu.device.create_shader_module_trusted(descriptor, checks) })
            .clone()
    });
    outcome.map_err(|error| {
        let info = created.map(|module| pollster::block_on(module.get_compilation_info()));
        match info.and_then(|info| info.messages.into_iter().next()) {
            Some(detail) => {
                error!(
                    FailedPrecondition,
                    "this device can't compile it: {}",
                    detail.message.trim()
                )
            }
            None => error,
        }
    })
}
