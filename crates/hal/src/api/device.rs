//! Opening a device, and the handle to it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use halvik_base::Result;
use halvik_driver_api::{DeviceInfo, ExecutableSource};

use super::{Allocator, Queue};
use crate::affinity::QueueAffinity;
use crate::device::{Core, Executable, QueueState};
use crate::profile::{Profile, ProfileMode};
use crate::sync::Fence;
use crate::table::{Driver, RawDevice};
use crate::worklist;

/// What the user's handles share. While it lives, blocked work stays queued.
struct Owner {
    driver: Driver,
    allocator: Allocator,
}

impl Drop for Owner {
    fn drop(&mut self) {
        let core = self.allocator.0.clone();
        worklist::run_blocking(move || {
            core.raw.flush();
            core.queue.drain(&core.executor);
            core.pool.close();
        });
    }
}

/// An open device. Cheap to clone, and usable from any thread.
///
/// Dropping the last handle (a [`Queue`] is one) waits for running work, and fails work that is
/// still blocked with [`Cancelled`](crate::Code::Cancelled). Its buffers stay usable.
#[derive(Clone)]
pub struct Device(Arc<Owner>);

impl Driver {
    /// Opens the device at `ordinal` in [`devices`](Self::devices), with the driver's own options.
    pub fn open(&self, ordinal: u32, options: &[(String, String)]) -> Result<Device> {
        let mut uri = format!("{}://{ordinal}", self.name());
        for (index, (key, value)) in options.iter().enumerate() {
            uri += &format!("{}{key}={value}", if index == 0 { '?' } else { '&' });
        }
        let queue = Arc::new(QueueState::new());
        let (raw, info) = RawDevice::open(self, ordinal, options, queue.clone())
            .map_err(|error| error.context(format_args!("can't open {}", uri.escape_debug())))?;
        let allocator = Allocator(Arc::new(Core::new(uri, info, raw, queue)));
        Ok(Device(Arc::new(Owner { driver: self.clone(), allocator })))
    }
}

impl Device {
    pub(super) fn core(&self) -> &Arc<Core> {
        &self.0.allocator.0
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
        self.core().queue.check_alive()
    }

    /// Whether all that `fence` waits for is done, or is in this device's in-order queue and so
    /// comes before whatever is put there next. That work can still fail.
    #[doc(hidden)]
    pub fn has_queued(&self, fence: &Fence) -> bool {
        let queue = self.core().queue.id;
        fence.iter().all(|(semaphore, value)| semaphore.is_submitted(queue, value))
    }

    /// Its allocator.
    pub fn allocator(&self) -> &Allocator {
        &self.0.allocator
    }

    /// A queue that may run work anywhere on the device.
    pub fn queue(&self) -> Queue {
        self.queue_with_affinity(QueueAffinity::ANY)
    }

    /// A queue that runs work on the logical queues in `affinity`.
    pub fn queue_with_affinity(&self, affinity: QueueAffinity) -> Queue {
        Queue { device: self.clone(), affinity }
    }

    /// From now on lets this device's commands use `other`'s buffers, which they otherwise refuse.
    ///
    /// Where both devices work on host memory, nothing is copied. Otherwise the ranges that a
    /// submission uses are copied here before it runs, and what it changed is copied back.
    pub fn accept_buffers_of(&self, other: &Self) {
        self.core().add_peer(other.core());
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
        self.core().profiler.begin(mode, path, format!("{} ({})", self.uri(), self.info().name))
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
