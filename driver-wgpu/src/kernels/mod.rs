//! Loads an executable: checks its kernels, and compiles them side by side.

pub(crate) mod dispatch;
pub(crate) mod loop_limit;
mod requirements;

use std::borrow::Cow;
use std::sync::Arc;

use halvik_base::parallel;
use halvik_driver_api::{BindingAccess, BindingInfo, ExecutableSource, KernelInfo, Result, error};
use halvik_shaders::{ENTRY_POINT, GRID_WORDS, Language, Layout, Options, Windows, naga};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use self::loop_limit::LoopLimit;
use crate::gpu::adapters::Api;
use crate::gpu::capabilities::Capabilities;
use crate::gpu::subgroups::Outlook;
use crate::gpu::{Gpu, LockedDrop};
use crate::memory::Buffer;
use crate::pipeline::{Compiler, Pipeline, PipelineDescriptor};

/// The stack of a thread that compiles kernels: naga and the GPU's compiler both recurse.
pub(crate) const STACK_SIZE: usize = 64 << 20;

pub(crate) fn formats() -> Vec<String> {
    halvik_shaders::FORMATS.iter().map(|&format| format.to_owned()).collect()
}

pub(crate) struct Executable {
    pub(crate) kernels: LockedDrop<Vec<Kernel>>,
}

pub(crate) struct Kernel {
    pub(crate) source: halvik_shaders::Kernel,
    /// The same with its subgroups emulated, if only a pipeline can tell whether that is needed.
    fallback: Option<Result<halvik_shaders::Kernel>>,
    /// Whether it reports loops that the adapter cuts short, in a buffer after its own.
    pub(crate) checks_loops: bool,
    /// One for each way in which its bindings have been cut into windows, with or without the
    /// words for a split grid. Most have only one.
    variants: Mutex<FxHashMap<(Windows, bool), Arc<Variant>>>,
}

pub(crate) struct Variant {
    pub(crate) pipeline: Pipeline,
    pub(crate) layout: Layout,
    /// Whether [`GRID_WORDS`] follow the kernel's constants.
    pub(crate) takes_grid: bool,
}

impl Executable {
    pub(crate) fn load(
        compiler: &Compiler,
        loop_limit: &LoopLimit,
        source: &ExecutableSource<'_>,
    ) -> Result<(Self, Vec<KernelInfo>)> {
        let gpu = &compiler.gpu;
        let sources = halvik_shaders::load(source)?;
        let build = || {
            let kernels = sources.into_iter().map(|it| Kernel::new(&gpu.caps, loop_limit, it));
            let kernels = gpu.locked_drop(kernels.collect::<Result<Vec<_>>>()?);
            // Each is compiled for its shortest bindings, so that a bad one fails the load.
            parallel::map(kernels.iter(), parallel::cores(), Some(STACK_SIZE), |kernel| {
                let lengths = kernel.source.bindings().iter().map(|it| it.min_length);
                kernel.variant(compiler, &lengths.collect::<Vec<_>>(), false)
            })?;
            Ok(kernels)
        };
        let kernels = build().map_err(|error| {
            let error = requirements::advise(gpu, error);
            if source.label.is_empty() { error } else { error.context(source.label.escape_debug()) }
        })?;
        compiler.cache.note_load();
        let infos = kernels.iter().map(|kernel| kernel.info(gpu)).collect();
        Ok((Self { kernels }, infos))
    }
}

impl Kernel {
    fn new(caps: &Capabilities, loops: &LoopLimit, source: halvik_shaders::Kernel) -> Result<Self> {
        let emulated = || requirements::fit(caps, requirements::emulate_subgroups(caps, &source)?);
        let (source, fallback) = match source.subgroup_size().map(|it| caps.subgroups.outlook(it)) {
            None | Some(Outlook::Certain) => (requirements::fit(caps, source)?, None),
            Some(Outlook::AskThePipeline) => {
                let fallback = emulated();
                (requirements::fit(caps, source)?, Some(fallback))
            }
            Some(Outlook::Unavailable) => (emulated()?, None),
        };
        let checks_loops = loops.applies(&source)?;
        Ok(Self { source, fallback, checks_loops, variants: Mutex::default() })
    }

    fn info(&self, gpu: &Gpu) -> KernelInfo {
        let describe = |binding: &halvik_shaders::Binding| {
            let access = if binding.writable { BindingAccess::Write } else { BindingAccess::Read };
            let mut info =
                BindingInfo::new(gpu.caps.limits.min_storage_buffer_offset_alignment, access);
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

    /// The pipeline for bindings of these lengths, and a grid that `is_split` or is not.
    pub(crate) fn variant(
        &self,
        compiler: &Compiler,
        lengths: &[u64],
        is_split: bool,
    ) -> Result<Arc<Variant>> {
        let (caps, constants) = (&compiler.gpu.caps, self.source.constant_count());
        let limit = caps.limits.max_storage_buffer_binding_size / 4 * 4;
        // The grid's words are left out only while that keeps the constants out of a buffer.
        let takes_grid = is_split
            || caps.has_immediates(constants + GRID_WORDS)
            || !caps.has_immediates(constants);
        let key = (self.source.windows(lengths, limit)?, takes_grid);
        let mut variants = self.variants.lock();
        if let Some(known) = variants.get(&key) {
            return Ok(known.clone());
        }
        let mut options = Options::default();
        options.all_writable = true;
        options.workgroup_base = takes_grid;
        options.plain_immediates = caps.adapter.api == Api::Gl;
        options.immediates_in_buffer = takes_grid && !caps.has_immediates(constants + GRID_WORDS);
        options.windows = key.0.clone();
        let _span = tracing::debug_span!("compile", kernel = self.source.name()).entered();
        let variant = self.compile(compiler, &options).map(Arc::new);
        let variant = variant.map_err(|error| self.source.blame(&error))?;
        tracing::debug!(kernel = self.source.name(), "compiled a pipeline");
        variants.insert(key, variant.clone());
        Ok(variant)
    }

    fn compile(&self, compiler: &Compiler, options: &Options) -> Result<Variant> {
        let variant = self.compile_code(&self.source, compiler, options)?;
        let Some(fallback) = &self.fallback else { return Ok(variant) };
        let size = compiler.gpu.caps.subgroups.of_pipeline(&variant.pipeline.raw);
        if size == self.source.subgroup_size() {
            return Ok(variant);
        }
        self.compile_code(fallback.as_ref().map_err(Clone::clone)?, compiler, options)
    }

    fn compile_code(
        &self,
        source: &halvik_shaders::Kernel,
        compiler: &Compiler,
        options: &Options,
    ) -> Result<Variant> {
        let (gpu, untrusted) = (&compiler.gpu, source.language() != Language::Spirv);
        let finish = |create: &mut dyn FnMut() -> Result<wgpu::ShaderModule>, layout: Layout| {
            let _context = gpu.context.lock();
            requirements::check_slots(&gpu.caps.limits, layout.slots.len(), self.checks_loops)?;
            let descriptor = PipelineDescriptor {
                entry_point: ENTRY_POINT,
                bindings: layout.slots.len() + usize::from(self.checks_loops),
                immediate_words: layout.immediate_words,
                zero_workgroup_memory: untrusted,
            };
            let pipeline = compiler.compile(&create()?, &descriptor)?;
            Ok(Variant { pipeline, layout, takes_grid: options.workgroup_base })
        };
        if requirements::is_passthrough(&gpu.caps, source) {
            let mut options = options.clone();
            options.special_floats = gpu.caps.vulkan.special_floats;
            let mut prepared = source.spirv(&options)?;
            if self.checks_loops {
                prepared.check_loops()?;
            }
            return finish(&mut || passthrough_module(gpu, &prepared.code), prepared.layout);
        }
        let mut prepared = source.naga(options)?;
        if self.checks_loops {
            prepared.check_loops()?;
        }
        let adapter = &gpu.caps.adapter;
        let mut module = match (adapter.api, adapter.profile.and_then(|it| it.api)) {
            (Api::Gl, _) => prepared.code.for_opengl(untrusted)?.module,
            (Api::Metal | Api::Dx12, _) | (_, Some(Api::Metal | Api::Dx12)) => {
                prepared.code.for_msl_or_hlsl(untrusted)?.module
            }
            (Api::Vulkan, _) => prepared.code.for_vulkan()?.module,
        };
        finish(&mut || naga_module(gpu, std::mem::take(&mut module), untrusted), prepared.layout)
    }
}

fn passthrough_module(gpu: &Gpu, words: &[u32]) -> Result<wgpu::ShaderModule> {
    gpu.caps.vulkan.check_spirv_version(words)?;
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

fn naga_module(gpu: &Gpu, module: naga::Module, untrusted: bool) -> Result<wgpu::ShaderModule> {
    let source = wgpu::ShaderSource::Naga(Cow::Owned(module));
    let descriptor = wgpu::ShaderModuleDescriptor { label: None, source };
    let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: untrusted, ..Default::default() };
    let mut created = None;
    // SAFETY: the one check left out, and only for SPIR-V, guards against endless loops. It slows
    // every loop, and SPIR-V is trusted not to have one.
    let create = || unsafe { gpu.device.create_shader_module_trusted(descriptor, checks) };
    gpu.checked(|| created.insert(create()).clone()).map_err(|error| {
        let info = created.map(|module| pollster::block_on(module.get_compilation_info()));
        let Some(detail) = info.and_then(|it| it.messages.into_iter().next()) else { return error };
        error!(FailedPrecondition, "this device can't compile it: {}", detail.message.trim())
    })
}
