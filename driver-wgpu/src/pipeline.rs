//! Compiles a shader module into a pipeline.

use halvik_driver_api::Result;

use crate::gpu::Gpu;

/// What a pipeline is made from.
pub(crate) struct Recipe<'a> {
    pub(crate) module: &'a wgpu::ShaderModule,
    pub(crate) entry_point: &'a str,
    /// The number of storage buffers, all in group 0.
    pub(crate) bindings: usize,
    pub(crate) immediate_words: u32,
    pub(crate) zero_workgroup_memory: bool,
}

impl Recipe<'_> {
    pub(crate) fn compile(&self, gpu: &Gpu) -> Result<wgpu::ComputePipeline> {
        let _turn = gpu.gate.enter();
        let group = gpu.bind_groups.lock().layout(gpu, self.bindings)?;
        let cache = gpu.pipeline_cache.get(gpu);
        gpu.checked(|| {
            let layout = gpu.device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                label: None,
                bind_group_layouts: &[Some(&group)],
                immediate_size: 4 * self.immediate_words,
            });
            gpu.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: None,
                layout: Some(&layout),
                module: self.module,
                entry_point: Some(self.entry_point),
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &[],
                    zero_initialize_workgroup_memory: self.zero_workgroup_memory,
                },
                cache,
            })
        })
    }
}
