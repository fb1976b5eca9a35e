//! A program that has a wgpu device of its own draws a picture in WGSL, has a compiled model find
//! its edges, and shades those in WGSL again. Only the finished text leaves the GPU.
//!
//! `cargo run -p halvik-examples --bin shared_gpu`

use std::error::Error;
use std::sync::mpsc;

use halvik::wgpu_31::{self, wgpu};
use halvik::{ElementType, LoadOptions, Module, Tensor};
use pollster::block_on;
use wgpu::BufferUsages;

const HEIGHT: u64 = 32;
const WIDTH: u64 = 64;

fn main() -> Result<(), Box<dyn Error>> {
    let adapter = block_on(wgpu::Instance::default().request_adapter(&Default::default()))?;
    let (device, queue) = block_on(adapter.request_device(&wgpu::DeviceDescriptor {
        required_features: wgpu_31::features(&adapter),
        required_limits: wgpu_31::limits(&adapter),
        ..Default::default()
    }))?;
    let shared = wgpu_31::share(&device, &queue)?;
    let module = Module::from_bytes(include_bytes!("../../model/vision.vmfb"))?;
    let find_edges = LoadOptions::new().on(&shared).load_module(&module)?.function("edges")?;

    let gpu = Gpu { device, queue };
    let picture = gpu.buffer(wgpu_31::USAGES);
    gpu.run("draw", [picture.as_entire_binding()]);

    // The model's work goes to the same queue, after `draw`.
    let input = wgpu_31::import_tensor(&shared, &picture, &[HEIGHT, WIDTH], ElementType::F32)?;
    let edges: Tensor = find_edges.input(&input).run()?;
    let edges = wgpu_31::export_tensor(&edges)?;

    let text = gpu.buffer(BufferUsages::STORAGE | BufferUsages::COPY_SRC);
    gpu.run("shade", [edges.binding().ok_or("no edges")?, text.as_entire_binding()]);
    for row in gpu.read(&text)?.chunks(4 * WIDTH as usize) {
        println!("{}", row.iter().step_by(4).map(|&byte| char::from(byte)).collect::<String>());
    }
    Ok(())
}

/// Plain wgpu, as the program had it before it had a model.
struct Gpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
}

impl Gpu {
    /// A word for each pixel.
    fn buffer(&self, usage: BufferUsages) -> wgpu::Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: 4 * HEIGHT * WIDTH,
            usage,
            mapped_at_creation: false,
        })
    }

    fn run<const N: usize>(&self, entry_point: &str, bindings: [wgpu::BindingResource<'_>; N]) {
        let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &self.device.create_shader_module(wgpu::include_wgsl!("shared_gpu.wgsl")),
            entry_point: Some(entry_point),
            compilation_options: Default::default(),
            cache: None,
        });
        let entry = |(binding, resource)| wgpu::BindGroupEntry { binding, resource };
        let group = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &(0..).zip(bindings).map(entry).collect::<Vec<_>>(),
        });
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups(1, HEIGHT as u32, 1);
        drop(pass);
        self.queue.submit([encoder.finish()]);
    }

    fn read(&self, buffer: &wgpu::Buffer) -> Result<Vec<u8>, Box<dyn Error>> {
        let staging = self.buffer(BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(buffer, 0, &staging, 0, None);
        self.queue.submit([encoder.finish()]);
        let (sender, mapped) = mpsc::channel();
        staging.map_async(wgpu::MapMode::Read, .., move |outcome| _ = sender.send(outcome));
        self.device.poll(wgpu::PollType::wait_indefinitely())?;
        mapped.recv()??;
        Ok(staging.get_mapped_range(..)?.to_vec())
    }
}
