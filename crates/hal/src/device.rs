//! An open device, and the state that its buffers and work share.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use halvik_base::{Result, ensure};
use halvik_driver_api::{DeviceInfo, ExecutableSource, Features};

use crate::commands::Peers;
use crate::memory::{Mirrors, Pool};
use crate::profile::Profiler;
use crate::queue::{HostThreads, Ledger, worklist};
use crate::table::RawDevice;
use crate::{Allocator, Driver, Executable, Fence, Profile, ProfileMode, Queue, QueueAffinity};

/// What buffers, executables and work keep alive. The driver's device closes when it is dropped.
pub(crate) struct Core {
    pub(crate) uri: String,
    pub(crate) info: DeviceInfo,
    pub(crate) pool: Pool,
    pub(crate) mirrors: Mirrors,
    pub(crate) peers: Peers,
    pub(crate) profiler: Profiler,
    pub(crate) host_threads: HostThreads,
    pub(crate) raw: RawDevice,
}

impl Core {
    pub(crate) fn ledger(&self) -> &Arc<Ledger> {
        self.raw.ledger()
    }

    pub(crate) fn has(&self, feature: Features) -> bool {
        self.info.features.contains(feature)
    }

    /// Refuses a buffer that is too large for the device.
    pub(crate) fn check_size(&self, size: u64) -> Result<()> {
        let (limit, uri) = (self.info.max_buffer_size, &self.uri);
        ensure!(
            size <= limit,
            ResourceExhausted,
            "can't allocate {size} bytes: a buffer on {uri} holds at most {limit}"
        );
        Ok(())
    }

    /// Refuses `what`, which `owner` made, unless that is this device.
    pub(crate) fn check_owns(&self, owner: &Self, what: impl fmt::Display) -> Result<()> {
        ensure!(
            std::ptr::eq(self, owner),
            InvalidArgument,
            "{what} belongs to another device ({}) than the one that is to use it ({})",
            owner.uri,
            self.uri
        );
        Ok(())
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        // The pool is empty by now, unless there was no thread to close it on.
        self.pool.trim(&self.raw);
    }
}

/// What the user's handles share. While it lives, blocked work stays queued.
struct Owner {
    driver: Driver,
    core: Arc<Core>,
    allocator: Allocator,
}

impl Drop for Owner {
    fn drop(&mut self) {
        let core = self.core.clone();
        worklist::outside(move || {
            core.raw.flush();
            core.ledger().drain(&core.host_threads);
            core.pool.close(&core.raw);
        });
    }
}

/// An open device. Cheap to clone, and usable from any thread.
///
/// Dropping the last handle (a [`Queue`] is one) waits for running work, and fails work that is
/// still blocked with [`Cancelled`](crate::Code::Cancelled). Its buffers stay usable.
#[derive(Clone)]
pub struct Device(Arc<Owner>);

impl Device {
    pub(crate) fn new(driver: Driver, uri: String, raw: RawDevice, info: DeviceInfo) -> Self {
        let (pool, mirrors, peers, profiler, host_threads) = Default::default();
        let core = Arc::new(Core { uri, info, pool, mirrors, peers, profiler, host_threads, raw });
        Self(Arc::new(Owner { driver, allocator: Allocator::new(core.clone()), core }))
    }

    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.0.core
    }

    /// The driver that opened it.
    pub fn driver(&self) -> &Driver {
        &self.0.driver
    }

    /// The URI that opens it, such as `vulkan://0`.
    pub fn uri(&self) -> &str {
        &self.core().uri
    }

    /// What it can do.
    pub fn info(&self) -> &DeviceInfo {
        &self.core().info
    }

    /// Asks the driver a question, such as `("hal.cpu", "avx2")`. `None` if it doesn't know it.
    pub fn query(&self, category: &str, key: &str) -> Option<i64> {
        self.core().raw.query(category, key)
    }

    /// The cause, if the device has been lost. A lost device fails all work; open a new one.
    pub fn check_alive(&self) -> Result<()> {
        self.core().ledger().check_alive()
    }

    /// Whether all that `fence` waits for is done, or is in this device's in-order queue and so
    /// comes before whatever is put there next. That work can still fail.
    #[doc(hidden)]
    pub fn has_queued(&self, fence: &Fence) -> bool {
        let queue = self.core().ledger().queue;
        fence.iter().all(|(semaphore, value)| semaphore.is_promised(queue, value))
    }

    /// Its allocator.
    pub fn allocator(&self) -> &Allocator {
        &self.0.allocator
    }

    /// A queue that may run work anywhere on the device.
    pub fn queue(&self) -> Queue {
        Queue::new(self.clone(), QueueAffinity::ANY)
    }

    /// A queue that runs work on the logical queues in `affinity`.
    pub fn queue_with_affinity(&self, affinity: QueueAffinity) -> Queue {
        Queue::new(self.clone(), affinity)
    }

    /// From now on lets this device's commands use `other`'s buffers, which they otherwise refuse.
    ///
    /// Where both devices work on host memory, nothing is copied. Otherwise the ranges that a
    /// submission uses are copied here before it runs, and what it changed is copied back.
    pub fn accept_buffers_of(&self, other: &Self) {
        self.core().peers.insert(other.core());
    }

    /// Loads an executable in one of the device's [`formats`](DeviceInfo::formats).
    ///
    /// Native code, such as an ELF kernel, is as trusted as a shared library.
    pub fn load_executable(&self, source: &ExecutableSource<'_>) -> Result<Executable> {
        Executable::load(self.core(), source)
    }

    /// Starts to record the device's work. With a `path`, the trace is written there, in the JSON
    /// format that Perfetto opens, whole or not at all.
    pub fn begin_profiling(&self, mode: ProfileMode, path: Option<&Path>) -> Result<()> {
        self.core().profiler.begin(mode, path, &format!("{} ({})", self.uri(), self.info().name))
    }

    /// Writes the trace of the work that has finished so far, and goes on recording.
    pub fn flush_profiling(&self) -> Result<()> {
        self.core().profiler.flush()
    }

    /// Stops recording, writes the trace, and returns it. Work that hasn't finished is left out.
    pub fn end_profiling(&self) -> Result<Profile> {
        self.core().profiler.end()
    }
}

impl PartialEq for Device {
    /// Whether both are handles to the same open device.
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.uri()).field(&self.info().name).finish()
    }
}
