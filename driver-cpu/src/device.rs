//! The two drivers and their device: the contract's calls, each handed to the part that does it.

use std::ffi::c_void;

use halvik_driver_api::{
    Device, DeviceInfo, DeviceKind, DeviceListing, Driver, ExecutablePluginSource,
    ExecutableSource, Features, HostMemory, ImportFn, KernelInfo, OpenRequest, Result, Submission,
    Wait, error,
};

use crate::buffer::{self, Buffer};
use crate::executable::{self, Executable};
use crate::imports::Imports;
use crate::plan::Plan;
use crate::pool::Pool;
use crate::processor;

/// The most threads that `workers` may ask for.
const MAX_WORKERS: usize = 1024;

pub(crate) enum CpuDriver {
    Task,
    Sync,
}

impl Driver for CpuDriver {
    type Device = CpuDevice;

    fn name(&self) -> &str {
        match self {
            Self::Task => "local-task",
            Self::Sync => "local-sync",
        }
    }

    fn description(&self) -> &str {
        match self {
            Self::Task => "The host's processor, on all of its cores",
            Self::Sync => "The host's processor, on the calling thread",
        }
    }

    fn formats(&self) -> Vec<String> {
        executable::formats()
    }

    fn devices(&self) -> Result<Vec<DeviceListing>> {
        let threads = if matches!(self, Self::Task) { cores() } else { 1 };
        Ok(vec![DeviceListing::new(device_name(threads), DeviceKind::Cpu)])
    }

    fn open(&self, request: &OpenRequest) -> Result<CpuDevice> {
        if matches!(self, Self::Sync) {
            request.check(1, &["isa"])?;
            let imports = Imports::new(1, request.option("isa"))?;
            return Ok(CpuDevice { threads: 1, pool: None, imports });
        }
        request.check(1, &["workers", "isa"])?;
        let cores = cores();
        let threads = request.option("workers").map_or(Ok(cores), parse_workers)?;
        let imports = Imports::new(threads, request.option("isa"))?;
        let pool = Pool::new(threads, threads > cores, request.host.clone());
        Ok(CpuDevice { threads, pool: Some(pool), imports })
    }
}

/// The cores that affinity and container quotas leave to this process.
fn cores() -> usize {
    halvik_base::parallel::cores().min(MAX_WORKERS)
}

fn parse_workers(text: &str) -> Result<usize> {
    text.trim().parse().ok().filter(|count| (1..=MAX_WORKERS).contains(count)).ok_or_else(|| {
        let text = text.escape_debug();
        error!(InvalidArgument, "`workers` must be a number from 1 to {MAX_WORKERS}, not `{text}`")
    })
}

fn device_name(threads: usize) -> String {
    format!("{}, {threads} thread{}", processor::brand(), if threads == 1 { "" } else { "s" })
}

pub(crate) struct CpuDevice {
    threads: usize,
    /// `None` on `local-sync`.
    pool: Option<Pool<Self>>,
    imports: Imports,
}

impl Device for CpuDevice {
    type Buffer = Buffer;
    type Executable = Executable;

    fn info(&self) -> DeviceInfo {
        let mut info =
            DeviceInfo::new(device_name(self.threads), DeviceKind::Cpu, buffer::MAX_SIZE);
        info.features = Features::HOST_MEMORY
            | Features::INDIRECT_DISPATCH
            | Features::TIMESTAMPS
            | Features::REENTRANT_WAIT;
        info.formats = executable::formats();
        info.imports_host_memory = true;
        info.takes_imports = true;
        info
    }

    fn allocate(&self, size: u64) -> Result<Buffer> {
        Buffer::allocate(size)
    }

    fn host_memory(&self, buffer: &Buffer) -> Option<HostMemory> {
        Some(buffer.memory())
    }

    fn import(&self, memory: HostMemory) -> Result<(Buffer, u64)> {
        Ok((Buffer::import(memory), 0))
    }

    fn load(&self, source: &ExecutableSource<'_>) -> Result<(Executable, Vec<KernelInfo>)> {
        Executable::load(source, self.threads, &self.imports)
    }

    unsafe fn add_import(
        &self,
        name: &str,
        function: ImportFn,
        context: *mut c_void,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.imports.add_function(name, function, context) }
    }

    unsafe fn add_executable_plugin(&self, source: ExecutablePluginSource<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.imports.add_plugin(source) }
    }

    fn submit(&self, submission: Submission<Self>) {
        match &self.pool {
            Some(pool) => pool.submit(submission),
            None => Plan::run_here(submission),
        }
    }

    fn wait(&self, wait: &Wait<'_>) {
        if let Some(pool) = &self.pool {
            pool.help(wait);
        }
    }

    fn query(&self, category: &str, key: &str) -> Option<i64> {
        match (category, key) {
            ("hal.cpu", _) => processor::has_feature(key).map(i64::from),
            // The number of queues, which programs spread their work over.
            ("hal.device", "concurrency") => Some(1),
            ("hal.dispatch", "concurrency") => Some(self.threads as i64),
            ("halvik.kernels", "v1") => Some(1),
            ("halvik.checked_format", _) => {
                Some(executable::checked_formats().any(|it| it == key).into())
            }
            _ => None,
        }
    }

    fn trim(&self) {
        if let Some(pool) = &self.pool {
            pool.trim();
        }
    }
}
