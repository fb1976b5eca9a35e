//! An open GPU, and the thread that completes its submissions.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use halvik_base::{Result, ensure, fork};
use halvik_driver_api::{
    Device, DeviceInfo, ExecutableSource, Features, ForeignMemory, Host, HostMemory, KernelInfo,
    MemoryKind, Submission,
};

use crate::api::STICKY;
use crate::commands::Work;
use crate::context::{Attribute, Context, Gpu};
use crate::executable::{Executable, FORMAT};
use crate::memory::Buffer;
use crate::staging::Pool;
use crate::stream::{Event, Stream};

/// DLPack's `kDLCUDA`.
const DLPACK_CUDA: i32 = 2;

/// Work that is in the stream, and the event of its end or why it isn't all there.
type Enqueued = (Work<CudaDevice>, Result<Event>);

pub struct CudaDevice {
    info: DeviceInfo,
    most_blocks: [u32; 3],
    host: Host,
    context: Arc<Context>,
    stream: Arc<Stream>,
    staging: Arc<Pool>,
    /// The lock keeps one submission's commands together, and in the order of the channel.
    completer: Option<(Mutex<Sender<Enqueued>>, JoinHandle<()>)>,
}

impl CudaDevice {
    pub fn open(gpu: Gpu, host: Host) -> Result<Self> {
        let listing = gpu.listing()?;
        ensure!(
            gpu.attribute(Attribute::UnifiedAddressing)? != 0,
            Unavailable,
            "{} has no unified addressing",
            listing.name
        );
        let mut info = DeviceInfo::new(listing.name, listing.kind, gpu.memory_bytes()?);
        info.features = Features::IN_ORDER | Features::TIMESTAMPS;
        info.formats = vec![FORMAT.into()];
        info.dlpack_device = Some((DLPACK_CUDA, gpu.ordinal));
        info.has_pinned_memory = true;
        let [x, y, z] = [Attribute::MaxGridX, Attribute::MaxGridY, Attribute::MaxGridZ];
        let most_blocks = [gpu.attribute(x)?, gpu.attribute(y)?, gpu.attribute(z)?];

        let context = Context::retain(gpu)?;
        let (stream, staging) = (Arc::new(Stream::new(&context)?), Pool::new(&context));
        let (sender, enqueued) = channel::<Enqueued>();
        let (its_host, its_stream) = (host.clone(), stream.clone());
        let complete_all = fork::thread_body(move || {
            // The guard turns a panic into a lost device, which is all that there is to report.
            let _ = its_host.guard(|| {
                enqueued.into_iter().for_each(|it| complete(&its_host, &its_stream, it));
            });
        });
        let thread = thread::Builder::new().name("halvik-cuda".into()).spawn(complete_all)?;
        let completer = Some((Mutex::new(sender), thread));
        Ok(Self { info, most_blocks, host, context, stream, staging, completer })
    }

    fn check_process(&self) -> Result<()> {
        self.context.gpu.api.check_process()
    }
}

/// Loses the device if a call's error is one that the context doesn't recover from.
fn report<T>(host: &Host, outcome: Result<T>) -> Result<T> {
    outcome.inspect_err(|cause| {
        if cause.code() == STICKY {
            host.lose_device(cause.clone());
        }
    })
}

fn complete(host: &Host, stream: &Stream, (mut work, end): Enqueued) {
    let outcome = stream.context.enter().and_then(|cuda| {
        end?.synchronize(&cuda)?;
        // SAFETY: the event of its end has happened.
        unsafe { work.gather(&cuda) }
    });
    // Its memory is about to be reused, so what did reach the stream must have run. If even that
    // can't be had, nothing more is known of the GPU.
    if outcome.is_err()
        && let Err(cause) = stream.context.enter().and_then(|cuda| stream.synchronize(&cuda))
    {
        host.lose_device(outcome.clone().err().filter(|it| it.code() == STICKY).unwrap_or(cause));
    }
    work.complete(report(host, outcome));
}

impl Device for CudaDevice {
    type Buffer = Buffer;
    type Executable = Executable;

    fn info(&self) -> DeviceInfo {
        self.info.clone()
    }

    fn allocate(&self, size: u64) -> Result<Buffer> {
        report(&self.host, Buffer::on_device(&self.context, size as usize))
    }

    fn allocate_pinned(&self, size: u64) -> Result<Buffer> {
        report(&self.host, Buffer::pinned(&self.context, size as usize))
    }

    fn host_memory(&self, buffer: &Buffer) -> Option<HostMemory> {
        buffer.host_memory()
    }

    fn import_pointer(&self, memory: ForeignMemory) -> Result<(Buffer, u64, MemoryKind)> {
        report(&self.host, Buffer::import(&self.context, &memory))
    }

    fn export_pointer(&self, buffer: &Buffer) -> Result<u64> {
        self.check_process().map(|()| buffer.export())
    }

    fn stream(&self) -> u64 {
        self.stream.handle.0 as u64
    }

    fn wait_for_stream(&self, other: halvik_driver_api::Stream) -> Result<()> {
        report(&self.host, self.stream.wait_for(other))
    }

    fn signal_stream(&self, other: halvik_driver_api::Stream) -> Result<()> {
        report(&self.host, self.stream.signal(other))
    }

    fn load(&self, source: &ExecutableSource<'_>) -> Result<(Executable, Vec<KernelInfo>)> {
        report(&self.host, Executable::load(&self.context, source))
    }

    fn submit(&self, submission: Submission<Self>) {
        if let Err(forked) = self.check_process() {
            return submission.complete(Err(forked));
        }
        let Some((completer, _)) = &self.completer else { return };
        let mut work = Work::new(submission, &self.staging);
        let completer = completer.lock().unwrap_or_else(PoisonError::into_inner);
        let end = work.enqueue(&self.stream, self.most_blocks);
        let sent = completer.send((work, end));
        drop(completer);
        // The thread has died of a panic, which has lost the device.
        if let Err(unsent) = sent {
            complete(&self.host, &self.stream, unsent.0);
        }
    }

    fn query(&self, category: &str, key: &str) -> Option<i64> {
        self.check_process().ok()?;
        let gpu = &self.context.gpu;
        let answer = match (category, key) {
            ("cuda.device", "compute_capability_major") => {
                gpu.attribute(Attribute::CapabilityMajor)
            }
            ("cuda.device", "compute_capability_minor") => {
                gpu.attribute(Attribute::CapabilityMinor)
            }
            ("cuda.device", "max_shared_memory_per_block") => {
                gpu.attribute(Attribute::MaxSharedMemory)
            }
            ("cuda.device", "cuda_version") => gpu.cuda_version(),
            ("halvik.max_workgroups", axis) => {
                Ok(self.most_blocks[["x", "y", "z"].iter().position(|it| *it == axis)?])
            }
            _ => return None,
        };
        report(&self.host, answer).ok().map(i64::from)
    }

    fn trim(&self) {
        if self.check_process().is_ok() {
            self.staging.trim();
        }
    }
}

impl Drop for CudaDevice {
    fn drop(&mut self) {
        match self.completer.take() {
            Some((sender, thread)) if self.check_process().is_ok() => {
                drop(sender);
                let _ = thread.join();
            }
            // A forked child doesn't have the thread.
            inherited => std::mem::forget(inherited),
        }
    }
}
