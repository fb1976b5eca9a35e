//! A device as the host sees it.

use std::any::Any;
use std::sync::Arc;
use std::thread::JoinHandle;

use halvik_driver_api::{
    Device, DeviceInfo, ExecutableSource, Features, Host, HostMemory, KernelInfo, Result, Wait,
    ensure, error,
};

use crate::buffer::Buffer;
use crate::executable::{self, Executable};
use crate::gpu::{Gpu, SharedGpu};
use crate::queue::Queue;

pub(crate) type Submission = halvik_driver_api::Submission<GpuDevice>;
pub(crate) type Range<'a> = halvik_driver_api::Range<'a, GpuDevice>;

/// The stack of a thread that compiles kernels: naga and the GPU's compiler both recurse.
pub(crate) const STACK_SIZE: usize = 64 << 20;

pub(crate) struct GpuDevice {
    queue: Arc<Queue>,
    poller: Option<JoinHandle<()>>,
    pub(crate) gpu: SharedGpu,
    host: Host,
}

impl GpuDevice {
    pub(crate) fn new(gpu: SharedGpu, host: Host) -> Result<Self> {
        let queue = Arc::new(Queue::new(gpu.clone(), host.clone()));
        crate::exit::watch(&queue);
        let (polled, guard) = (queue.clone(), host.clone());
        let poller = std::thread::Builder::new()
            .name("halvik-gpu".into())
            .stack_size(STACK_SIZE)
            .spawn(move || _ = guard.guard(|| polled.poll()))
            .map_err(|why| error!(ResourceExhausted, "can't start the GPU's thread: {why}"))?;
        Ok(Self { queue, poller: Some(poller), gpu, host })
    }

    /// A program has no way to use the buffers of a device that the driver opened.
    fn check_lent(&self) -> Result<()> {
        ensure!(
            self.gpu.is_lent,
            FailedPrecondition,
            "this device is Halvik's own; make one of yours with `halvik::wgpu_31::share`"
        );
        Ok(())
    }

    /// Runs a call that makes something, and tells the host if it finds the device lost.
    fn call<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.gpu.check_process()?;
        self.gpu.check_alive().and_then(|()| work()).inspect_err(|_| {
            if let Err(cause) = self.gpu.check_alive() {
                self.host.lose_device(cause);
            }
        })
    }
}

impl Device for GpuDevice {
    type Buffer = Buffer;
    type Executable = Executable;

    fn info(&self) -> DeviceInfo {
        let listing = self.gpu.adapter.listing();
        let mut info = DeviceInfo::new(listing.name, listing.kind, Buffer::max_size(&self.gpu));
        info.features = Features::IN_ORDER | Features::INDIRECT_DISPATCH;
        let timestamps = self.gpu.features.contains(wgpu::Features::TIMESTAMP_QUERY);
        info.features.insert(Features::REENTRANT_WAIT);
        info.features.set(Features::TIMESTAMPS, timestamps);
        info.formats = executable::formats();
        info.imports_host_memory = self.gpu.extras.import_alignment.is_some();
        info
    }

    fn allocate(&self, size: u64) -> Result<Buffer> {
        self.call(|| Buffer::allocate(&self.gpu, size))
    }

    fn import(&self, memory: HostMemory) -> Result<(Buffer, u64)> {
        self.call(|| Buffer::import(&self.gpu, memory))
    }

    fn import_object(&self, object: &dyn Any) -> Result<(Buffer, u64)> {
        self.check_lent()?;
        let raw: &wgpu::Buffer = object
            .downcast_ref()
            .ok_or_else(|| error!(InvalidArgument, "it is not a `Buffer` of wgpu 31"))?;
        self.call(|| Ok((Buffer::adopt(&self.gpu, raw)?, raw.size())))
    }

    fn export_object(&self, buffer: &Buffer) -> Result<Box<dyn Any + Send>> {
        self.check_lent()?;
        Ok(Box::new(wgpu::Buffer::clone(&buffer.raw)))
    }

    fn load(&self, source: &ExecutableSource<'_>) -> Result<(Executable, Vec<KernelInfo>)> {
        self.call(|| Executable::load(&self.gpu, source))
    }

    fn submit(&self, submission: Submission) {
        match self.gpu.check_process() {
            Ok(()) => self.queue.submit(submission),
            inherited => submission.complete(inherited),
        }
    }

    fn flush(&self) {
        if !self.gpu.is_inherited() {
            self.queue.flush();
        }
    }

    fn wait(&self, wait: &Wait<'_>) {
        match self.gpu.check_process() {
            Ok(()) => self.queue.wait(wait),
            // Work from before the fork will never finish here.
            Err(cause) => self.host.lose_device(cause),
        }
    }

    fn trim(&self) {
        if !self.gpu.is_inherited() {
            let _turn = self.gpu.gate.enter();
            self.queue.trim();
            self.gpu.bind_groups.lock().clear();
        }
    }

    fn query(&self, category: &str, key: &str) -> Option<i64> {
        let Gpu { limits, features, extras, adapter, .. } = &**self.gpu;
        let has = |feature| u32::from(features.contains(feature));
        let direct = |ability: bool| u32::from(ability && self.gpu.passthrough);
        let value = match (category, key) {
            ("hal.device" | "hal.dispatch", "concurrency") => 1,
            ("vulkan.device", key) => match key {
                "api_version" if extras.vulkan_version != 0 => extras.vulkan_version,
                "subgroup_size" => adapter.info.subgroup_max_size,
                "max_compute_workgroup_invocations" => limits.max_compute_invocations_per_workgroup,
                "max_compute_workgroup_size_x" => limits.max_compute_workgroup_size_x,
                "max_compute_workgroup_size_y" => limits.max_compute_workgroup_size_y,
                "max_compute_workgroup_size_z" => limits.max_compute_workgroup_size_z,
                "max_compute_workgroup_count_x"
                | "max_compute_workgroup_count_y"
                | "max_compute_workgroup_count_z" => limits.max_compute_workgroups_per_dimension,
                _ => return None,
            },
            ("vulkan.feature", key) => match key {
                "shader_float16" | "storage_buffer_16bit_access" => has(wgpu::Features::SHADER_F16),
                "shader_float64" => has(wgpu::Features::SHADER_F64),
                "shader_int16" => has(wgpu::Features::SHADER_I16),
                "shader_int64" => has(wgpu::Features::SHADER_INT64),
                "shader_int8" => direct(extras.int8),
                "storage_buffer_8bit_access" => direct(extras.storage_8bit),
                "shader_integer_dot_product" => direct(extras.dot_product),
                "cooperative_matrix_khr" => {
                    direct(features.contains(wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX))
                }
                // Whatever else the adapter has, it is not switched on.
                _ => 0,
            },
            _ => return None,
        };
        Some(value.into())
    }
}

impl Drop for GpuDevice {
    fn drop(&mut self) {
        let Some(poller) = self.poller.take() else { return };
        if self.gpu.is_inherited() {
            // The thread doesn't exist in a forked child.
            return std::mem::forget(poller);
        }
        self.queue.close();
        // Its guard has already reported any panic.
        let _ = poller.join();
    }
}
