//! What a case works with: the device under test, and short ways to set work up and check it.

mod check;
pub(crate) mod interceptor;
mod kernels;

use std::ops::Range;
use std::sync::OnceLock;

pub(crate) use check::*;
use halvik_hal::{
    Buffer, BufferParams, BufferUsage, CommandBuffer, CommandBufferMode, Device, Driver,
    Executable, ExecutableSource, Features, Fence, HostBytes, Kernel, MemoryType, Queue, Result,
    Semaphore,
};
use halvik_loader::{DeviceUri, Registry};
pub(crate) use interceptor::Interceptor;
pub(crate) use kernels::{Kernels, churned};
use parking_lot::Mutex;

/// A buffer that is good for anything.
pub(crate) const ANY_USE: BufferParams = using(
    BufferUsage::TRANSFER
        .union(BufferUsage::DISPATCH)
        .union(BufferUsage::MAPPING)
        .union(BufferUsage::MAPPING_PERSISTENT),
);
/// The largest page of any host, and so an alignment at which any device that imports can.
const PAGE: usize = 64 << 10;

pub(crate) const fn using(usage: BufferUsage) -> BufferParams {
    BufferParams::new(MemoryType::DEVICE_LOCAL, usage)
}

/// Cases share its device, since opening one can be slow, and each leaves it at rest.
pub(crate) struct Rig {
    pub(crate) device: Device,
    pub(crate) queue: Queue,
    pub(crate) driver: Driver,
    pub(crate) uri: DeviceUri,
    pub(crate) seed: u64,
    /// The format that the running case is for.
    pub(crate) kernels: Option<&'static Kernels>,
    other: OnceLock<Box<Rig>>,
    loaded: Mutex<Vec<(&'static str, Executable)>>,
}

impl Rig {
    pub(crate) fn open(registry: &Registry, device: &str, seed: u64) -> Result<Self> {
        let uri: DeviceUri = device.parse()?;
        Self::new(registry.driver(&uri.driver)?, uri, seed, None)
    }

    fn new(
        driver: Driver,
        uri: DeviceUri,
        seed: u64,
        kernels: Option<&'static Kernels>,
    ) -> Result<Self> {
        let device = driver.open(uri.ordinal, &uri.options)?;
        let (queue, other, loaded) = (device.queue(), OnceLock::new(), Mutex::default());
        Ok(Self { device, queue, driver, uri, seed, kernels, other, loaded })
    }

    /// A device of the case's own, to drop or to lose.
    pub(crate) fn fresh(&self) -> Result<Self> {
        Self::new(self.driver.clone(), self.uri.clone(), self.seed, self.kernels)
    }

    /// A fresh device with an [`Interceptor`] between it and the host.
    pub(crate) fn intercepted(&self) -> Result<(Self, &'static Interceptor)> {
        let (driver, interceptor) = Interceptor::insert(&self.driver)?;
        Ok((Self::new(driver, self.uri.clone(), self.seed, self.kernels)?, interceptor))
    }

    /// A second device that cases share.
    pub(crate) fn other(&self) -> Result<&Self> {
        match self.other.get() {
            Some(other) => Ok(other),
            None => self.fresh().map(|fresh| &**self.other.get_or_init(|| Box::new(fresh))),
        }
    }

    /// What is checked after every case: the device lives, and its work has freed its memory.
    pub(crate) fn check_at_rest(&self) -> Outcome {
        self.device.check_alive()?;
        eventually("all memory to be freed after the case", || self.in_use() == 0)?;
        self.device.check_alive()?;
        self.other.get().map_or(Ok(()), |other| other.check_at_rest())
    }

    pub(crate) fn in_use(&self) -> u64 {
        let statistics = self.device.allocator().statistics();
        statistics.device.in_use() + statistics.host.in_use()
    }

    pub(crate) fn has(&self, feature: Features) -> bool {
        self.device.info().features.contains(feature)
    }

    /// `wanted`, or as many whole words as a buffer holds if that is less.
    pub(crate) fn at_most(&self, wanted: usize) -> usize {
        let limit = self.device.info().max_buffer_size;
        if wanted as u64 <= limit { wanted } else { limit as usize / 8 * 8 }
    }

    /// Skips the case unless a buffer can be this large.
    pub(crate) fn needs_room(&self, size: usize) -> Outcome {
        let limit = self.device.info().max_buffer_size;
        needs(size as u64 <= limit, &format!("the device's buffers hold at most {limit} bytes"))
    }

    #[track_caller]
    pub(crate) fn allocate(&self, params: BufferParams, contents: &[u8]) -> Outcome<Buffer> {
        self.needs_room(contents.len())?;
        Ok(self.device.allocator().allocate_with(params, contents)?)
    }

    #[track_caller]
    pub(crate) fn bytes(&self, contents: &[u8]) -> Outcome<Buffer> {
        self.allocate(ANY_USE, contents)
    }

    #[track_caller]
    pub(crate) fn words(&self, contents: &[u32]) -> Outcome<Buffer> {
        self.bytes(bytemuck::cast_slice(contents))
    }

    #[track_caller]
    pub(crate) fn zeros(&self, size: usize) -> Outcome<Buffer> {
        self.bytes(&vec![0; size])
    }

    /// A buffer of [`noise`], and a copy of it for the case to change as the device should.
    #[track_caller]
    pub(crate) fn noisy(&self, size: usize, seed: u64) -> Outcome<(Buffer, Vec<u8>)> {
        let model = noise(size, seed);
        Ok((self.bytes(&model)?, model))
    }

    /// Queues one operation with no wait, and waits for it.
    #[track_caller]
    pub(crate) fn run<T>(
        &self,
        operation: impl FnOnce(&Queue, &Fence, &Fence) -> Result<T>,
    ) -> Outcome<T> {
        let done = point();
        let value = operation(&self.queue, &now(), &done)?;
        reached(&done)?;
        Ok(value)
    }

    /// Operations that each wait for the one before, and are held until they are all queued.
    pub(crate) fn chain(&self) -> Chain {
        let trigger = point();
        Chain { queue: self.queue.clone(), last: trigger.clone(), trigger }
    }

    /// A command buffer that is being recorded, with eight slots.
    pub(crate) fn begin(&self, mode: CommandBufferMode) -> Result<CommandBuffer> {
        let mut commands = CommandBuffer::new(&self.device, mode, 8);
        commands.begin().map(|()| commands)
    }

    /// A reusable command buffer.
    pub(crate) fn record(
        &self,
        record: impl FnOnce(&mut CommandBuffer) -> Result<()>,
    ) -> Result<CommandBuffer> {
        let mut commands = self.begin(CommandBufferMode::Reusable)?;
        record(&mut commands)?;
        commands.end().map(|()| commands)
    }

    #[track_caller]
    pub(crate) fn execute(&self, commands: &CommandBuffer, slots: &[&Buffer]) -> Outcome {
        self.run(|queue, wait, signal| queue.execute(wait, signal, commands, &table(slots)))
    }

    /// Records commands, runs them and waits.
    #[track_caller]
    pub(crate) fn commands(
        &self,
        record: impl FnOnce(&mut CommandBuffer) -> Result<()>,
    ) -> Outcome {
        self.execute(&self.record(record)?, &[])
    }

    /// The suite's kernels in the running case's format.
    pub(crate) fn format(&self) -> &'static Kernels {
        self.kernels.expect("only a case that is run for each format asks for kernels")
    }

    pub(crate) fn load(&self, data: &[u8]) -> Result<Executable> {
        self.device.load_executable(&ExecutableSource::new(self.format().format, data))
    }

    /// One of the suite's kernels, which are loaded once.
    pub(crate) fn kernel(&self, name: &str) -> Result<Kernel> {
        let (Kernels { format, main, .. }, mut loaded) = (self.format(), self.loaded.lock());
        let known = loaded.iter().position(|(it, _)| it == format);
        if known.is_none() {
            loaded.push((format, self.load(main)?));
        }
        loaded[known.unwrap_or(loaded.len() - 1)].1.kernel(name)
    }

    /// Dispatches over whole buffers, and waits.
    #[track_caller]
    pub(crate) fn dispatch(
        &self,
        kernel: &Kernel,
        workgroups: [u32; 3],
        constants: &[u32],
        buffers: &[&Buffer],
    ) -> Outcome {
        let bindings: Vec<_> = buffers.iter().map(|&buffer| buffer.into()).collect();
        self.run(|q, wait, done| q.dispatch(wait, done, kernel, workgroups, constants, &bindings))
    }
}

/// See [`Rig::chain`].
pub(crate) struct Chain {
    /// Where the next operation goes.
    pub(crate) queue: Queue,
    /// What the first operation waits for.
    pub(crate) trigger: Fence,
    /// What the last one signals.
    pub(crate) last: Fence,
}

impl Chain {
    pub(crate) fn then<T>(
        &mut self,
        operation: impl FnOnce(&Queue, &Fence, &Fence) -> Result<T>,
    ) -> Result<T> {
        let signal = point();
        let value = operation(&self.queue, &self.last, &signal)?;
        self.last = signal;
        Ok(value)
    }

    /// Releases the operations, and waits for the last.
    #[track_caller]
    pub(crate) fn run(&self) -> Outcome {
        self.trigger.signal()?;
        reached(&self.last)
    }
}

/// A fence that has always been reached.
pub(crate) fn now() -> Fence {
    Fence::new()
}

/// A fence on a semaphore of its own, not yet reached.
pub(crate) fn point() -> Fence {
    Semaphore::new(0).at(1)
}

pub(crate) fn table(slots: &[&Buffer]) -> Vec<Option<Buffer>> {
    slots.iter().map(|&buffer| Some(buffer.clone())).collect()
}

/// Bytes in which a misplaced run shows.
pub(crate) fn noise(size: usize, seed: u64) -> Vec<u8> {
    // A prime period is as good as none, and repeating it is fast in a debug build.
    let mut period = vec![0; size.min(65521)];
    fastrand::Rng::with_seed(seed).fill(&mut period);
    let mut bytes = period.repeat(size.div_ceil(65521));
    bytes.truncate(size);
    bytes
}

/// What a fill does, in host memory.
pub(crate) fn fill(model: &mut [u8], range: Range<usize>, pattern: &[u8]) {
    let repeated = pattern.repeat(range.len() / pattern.len());
    model[range].copy_from_slice(&repeated);
}

/// Host memory with these contents that starts on a page, and whose last page is its own.
pub(crate) fn pages(contents: &[u8]) -> Result<HostBytes> {
    let bytes = HostBytes::zeroed(contents.len() + 2 * PAGE)?;
    let bytes = bytes.slice(bytes.address().align_offset(PAGE) as u64, contents.len() as u64)?;
    bytes.write(0, contents).map(|()| bytes)
}
