//! An open wgpu device, and the rules for calling it: errors become results, a loss is remembered,
//! and threads take turns on OpenGL.

use std::ops::Deref;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use halvik_driver_api::{Error, Result, bail, ensure, error};
use parking_lot::Mutex;
use wgpu::Features;
use wgpu::wgc::device::WaitIdleError;

use crate::adapters::{Adapter, Api, Identity};
use crate::bindings::BindGroups;
use crate::errors;
use crate::gate::Gate;
use crate::native::{self, Extras};
use crate::pipeline_cache::PipelineCache;

/// The features that kernels or the driver can use, each enabled where the adapter has it.
pub(crate) const WANTED: Features = Features::IMMEDIATES
    .union(Features::PASSTHROUGH_SHADERS)
    .union(Features::PIPELINE_CACHE)
    .union(Features::TIMESTAMP_QUERY)
    .union(Features::SHADER_F16)
    .union(Features::SHADER_F64)
    .union(Features::SHADER_I16)
    .union(Features::SHADER_INT64)
    .union(Features::SHADER_INT64_ATOMIC_MIN_MAX)
    .union(Features::SHADER_INT64_ATOMIC_ALL_OPS)
    .union(Features::SHADER_FLOAT32_ATOMIC)
    .union(Features::SUBGROUP)
    .union(Features::SUBGROUP_BARRIER)
    .union(Features::MEMORY_DECORATION_COHERENT)
    .union(Features::MEMORY_DECORATION_VOLATILE)
    .union(Features::EXPERIMENTAL_COOPERATIVE_MATRIX);

/// Holds wgpu objects, and drops them inside the [`Gate`]. In a forked child it leaks them, as the
/// GPU's driver would wait for threads that aren't there; so it does once the process is exiting.
pub(crate) struct Gated<T> {
    value: Option<T>,
    gate: Gate,
    process: u32,
}

impl<T> Deref for Gated<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect("only `drop` takes the value")
    }
}

impl<T> Drop for Gated<T> {
    fn drop(&mut self) {
        if self.process != std::process::id() || crate::exit::has_begun() {
            return std::mem::forget(self.value.take());
        }
        let _turn = self.gate.enter();
        self.value = None;
    }
}

/// What everything on one device shares.
pub(crate) struct Gpu {
    pub(crate) bind_groups: Mutex<BindGroups>,
    pub(crate) pipeline_cache: PipelineCache,
    pub(crate) queue: wgpu::Queue,
    pub(crate) device: wgpu::Device,
    pub(crate) adapter: Identity,
    /// Whether the program opened the device, and uses it too.
    pub(crate) is_lent: bool,
    pub(crate) features: Features,
    pub(crate) limits: wgpu::Limits,
    pub(crate) extras: Extras,
    /// Whether SPIR-V goes to the GPU's driver directly, rather than through naga.
    pub(crate) passthrough: bool,
    pub(crate) gate: Gate,
    /// The bytes of all allocated buffers.
    pub(crate) allocated: AtomicU64,
    /// Whether the adapter ends long loops early, once that has been tried.
    pub(crate) limits_loops: OnceLock<bool>,
    process: u32,
    lost: Arc<OnceLock<Error>>,
}

pub(crate) type SharedGpu = Arc<Gated<Gpu>>;

impl Gpu {
    pub(crate) fn open(adapter: &Adapter, passthrough: bool) -> Result<SharedGpu> {
        let identity = adapter.identity.clone();
        let _turn = adapter.gate.enter();
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.raw.features() & WANTED,
            required_limits: adapter.raw.limits(),
            // SAFETY: the one experimental feature, cooperative matrices, is only switched on for
            // passthrough SPIR-V; naga is never allowed to use it.
            experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
            // The host pools buffers, so large blocks here would only hold freed memory back.
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        let (device, queue, extras) =
            native::open(&adapter.raw, &descriptor).map_err(|why| adapter.refusal(&why))?;
        // A driver may start its threads, and register their exit handler, only with a device.
        adapter.opened.call_once(crate::exit::go_first);
        let gpu =
            Self { passthrough, gate: adapter.gate, ..Self::new(device, queue, identity, extras) };

        let cause = gpu.lost.clone();
        gpu.device.set_device_lost_callback(move |_, message| {
            cause.get_or_init(|| error!(Unavailable, "the GPU was lost: {message}"));
        });
        // With nothing to say whose work an error spoiled, no later result can be trusted.
        let cause = gpu.lost.clone();
        gpu.device.on_uncaptured_error(Arc::new(move |error| {
            if let Some(stray) = errors::offer(error) {
                cause.get_or_init(|| stray);
            }
        }));
        Ok(gpu.into_shared())
    }

    /// A device of the program's. Its callbacks stay the program's, so every call that can report
    /// an error must be [`checked`](Self::checked).
    pub(crate) fn share(device: wgpu::Device, queue: wgpu::Queue) -> Result<SharedGpu> {
        let (identity, extras) = (Identity::of(&device)?, native::describe(&device));
        ensure!(
            !identity.is_old_gl(),
            FailedPrecondition,
            "kernels need OpenGL 4.3, and this device has {}; use wgpu's Vulkan back end",
            identity.info.driver_info
        );
        let passthrough = identity.api == Api::Vulkan
            && device.features().contains(Features::PASSTHROUGH_SHADERS);
        let gpu = Self { passthrough, is_lent: true, ..Self::new(device, queue, identity, extras) };
        gpu.check_alive()?;
        crate::exit::go_first();
        Ok(gpu.into_shared())
    }

    fn new(device: wgpu::Device, queue: wgpu::Queue, adapter: Identity, extras: Extras) -> Self {
        Self {
            bind_groups: Mutex::default(),
            pipeline_cache: PipelineCache::new(&adapter.info, device.features()),
            features: device.features(),
            limits: device.limits(),
            gate: Gate::new(adapter.api, None),
            queue,
            device,
            adapter,
            is_lent: false,
            extras,
            passthrough: false,
            allocated: AtomicU64::new(0),
            limits_loops: OnceLock::new(),
            process: std::process::id(),
            lost: Arc::default(),
        }
    }

    fn into_shared(self) -> SharedGpu {
        Arc::new(Gated { gate: self.gate, process: self.process, value: Some(self) })
    }

    pub(crate) fn gated<T>(&self, value: T) -> Gated<T> {
        Gated { value: Some(value), gate: self.gate, process: self.process }
    }

    /// Whether this process is a fork of the one that opened the device.
    pub(crate) fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    pub(crate) fn check_process(&self) -> Result<()> {
        ensure!(
            !self.is_inherited(),
            FailedPrecondition,
            "this GPU device was opened before the process forked; open a new one in the child"
        );
        Ok(())
    }

    /// Fails with the cause if the device is lost.
    pub(crate) fn check_alive(&self) -> Result<()> {
        self.lost.get().cloned().map_or(Ok(()), Err)?;
        // The callback may not have run yet.
        match self.device.as_core().is_none_or(|it| it.is_valid()) && !self.gate.has_failed() {
            true => Ok(()),
            false => Err(self.lose(error!(Unavailable, "the GPU was lost"))),
        }
    }

    /// Marks the device as lost, and gives the first cause.
    pub(crate) fn lose(&self, cause: Error) -> Error {
        self.lost.get_or_init(|| cause).clone()
    }

    /// Runs calls to wgpu, and fails with the first error that they report.
    pub(crate) fn checked<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        let _turn = self.gate.enter();
        let (value, error) = match self.is_lent {
            true => errors::catch_in_scopes(&self.device, work),
            false => errors::catch(work),
        };
        // A lost device reports no errors.
        self.check_alive()?;
        error.map_or(Ok(value), Err)
    }

    pub(crate) fn create_buffer(
        &self,
        size: u64,
        usage: wgpu::BufferUsages,
    ) -> Result<wgpu::Buffer> {
        let _turn = self.gate.enter();
        let mapped_at_creation = usage.contains(wgpu::BufferUsages::MAP_WRITE);
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation };
        let buffer = self.checked(|| self.device.create_buffer(&descriptor));
        let buffer = buffer.and_then(|buffer| native::check_memory(&self.device).map(|()| buffer));
        buffer.map_err(|error| {
            error.context(format_args!("allocating {size} bytes on {}", self.adapter.info.name))
        })
    }

    /// Submits commands, and gives the number to [`wait`](Self::wait) for. Both go to wgpu's core,
    /// because `wgpu::Device::poll` panics where the core returns an error.
    pub(crate) fn submit(&self, commands: wgpu::CommandBuffer) -> Result<u64> {
        let (Some(queue), Some(commands)) = (self.queue.as_core(), commands.as_core()) else {
            bail!(Internal, "wgpu's queue is not a native one");
        };
        let number = self.checked(|| queue.submit(&[commands]))?;
        number.ok_or_else(|| error!(Internal, "wgpu refused a submission, and gave no reason"))
    }

    /// Waits for all that was submitted, unless the GPU is gone or the deadline passes.
    pub(crate) fn wait_until_idle(&self, deadline: Instant) {
        if let Some(device) = self.device.as_core().filter(|_| !crate::exit::has_begun())
            && let Some(_turn) = self.gate.enter_until(deadline)
        {
            let timeout = Some(deadline.saturating_duration_since(Instant::now()));
            // Nothing more can be done about a failure.
            let _ = device.poll(wgpu::wgt::PollType::Wait { submission_index: None, timeout });
        }
    }

    /// Whether a submission finished within `patience`. An error means that the device is lost.
    pub(crate) fn wait(&self, submission: u64, patience: Duration) -> Result<bool> {
        let Some(device) = self.device.as_core() else {
            bail!(Internal, "wgpu's device is not a native one");
        };
        let wait = wgpu::wgt::PollType::Wait {
            submission_index: Some(submission),
            timeout: Some(patience),
        };
        let finished = match device.poll(wait) {
            Ok(_) => true,
            Err(WaitIdleError::Timeout) => false,
            Err(why) => return Err(self.lose(error!(Unavailable, "the GPU was lost: {why}"))),
        };
        self.check_alive().map(|()| finished)
    }
}
