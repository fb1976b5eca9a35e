//! The two traits that a driver written in Rust implements, and what their methods are given.

use std::any::Any;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use halvik_base::{Result, bail, ensure};

use crate::{
    DeviceInfo, DeviceListing, ForeignMemory, Host, KernelInfo, MemoryKind, Stream, Submission,
};

/// A kind of device. Making one starts nothing: threads and GPU instances wait for
/// [`devices`](Self::devices) or [`open`](Self::open).
pub trait Driver: Send + Sync + 'static {
    /// An open device.
    type Device: Device;

    /// The scheme of its device URIs: lower-case letters, digits, `-` and `_`.
    fn name(&self) -> &str;

    /// One line about it, for people.
    fn description(&self) -> &str;

    /// Every executable format that one of its devices might load. With it the host passes over a
    /// driver that can't run a module, without starting it.
    fn formats(&self) -> Vec<String> {
        Vec::new()
    }

    /// Its devices, the best first. With none, an error that says why.
    fn devices(&self) -> Result<Vec<DeviceListing>>;

    /// Opens a device. It refuses an ordinal past the last device and an option that it doesn't
    /// know, which [`OpenRequest::check`] does.
    fn open(&self, request: &OpenRequest) -> Result<Self::Device>;
}

/// An open device. It is given only validated work that is ready to run.
///
/// It is dropped after its buffers and executables, when its submissions are complete, and never
/// from inside [`Submission::complete`]; its drop ends its threads. A panic in any method loses the
/// device.
pub trait Device: Send + Sync + Sized + 'static {
    /// Device memory. Dropping it frees it; no open submission uses it then.
    type Buffer: Send + Sync + 'static;
    /// Loaded kernels; `()` for a device that runs none.
    type Executable: Send + Sync + 'static;

    /// What the device can do. Asked once.
    fn info(&self) -> DeviceInfo;

    /// Allocates `size` bytes, at least 1, with any contents. The host pools allocations.
    fn allocate(&self, size: u64) -> Result<Self::Buffer>;

    /// Starts a submission. The device completes it, now or later, on any thread, with no further
    /// call from the host.
    fn submit(&self, submission: Submission<Self>);

    /// Where the host can reach an allocated buffer, at an address that 64 divides. Only for a
    /// device with [`Features::HOST_MEMORY`](crate::Features::HOST_MEMORY), or a
    /// [pinned](Self::allocate_pinned) buffer. Memory that was given to [`import`](Self::import) is
    /// refused.
    fn host_memory(&self, _buffer: &Self::Buffer) -> Option<HostMemory> {
        None
    }

    /// Makes a buffer that shares `memory`, and gives the offset of its first byte in that buffer.
    /// It never copies. The memory stays valid until the buffer has been dropped. Only for a device
    /// that sets [`DeviceInfo::imports_host_memory`].
    ///
    /// Two imports may share memory, so a copy between them can overlap: its target may then end up
    /// with any bytes.
    fn import(&self, _memory: HostMemory) -> Result<(Self::Buffer, u64)> {
        bail!(Unimplemented, "this device can't import host memory")
    }

    /// Allocates host memory that the device reaches in place. Only for a device that sets
    /// [`DeviceInfo::has_pinned_memory`].
    fn allocate_pinned(&self, _size: u64) -> Result<Self::Buffer> {
        bail!(Unimplemented, "this device has no pinned memory")
    }

    /// Makes a buffer that shares another library's memory, or refuses memory that the device can't
    /// reach. It never copies. It also gives the offset of the memory's first byte in that buffer,
    /// which begins where any binding can.
    ///
    /// This and the next four are for a device that sets [`DeviceInfo::dlpack_device`].
    fn import_pointer(&self, _memory: ForeignMemory) -> Result<(Self::Buffer, u64, MemoryKind)> {
        bail!(Unimplemented, "this device can't import another library's memory")
    }

    /// The address at which a buffer begins. The host never reuses such a buffer. Another library
    /// may let go of it with work still queued, so its drop first waits for that work.
    fn export_pointer(&self, _buffer: &Self::Buffer) -> Result<u64> {
        bail!(Unimplemented, "this device can't export its memory")
    }

    /// The handle of the stream that runs its submissions. Asked once.
    fn stream(&self) -> u64 {
        0
    }

    /// Has later submissions start after the work that is in `stream` now. It doesn't block.
    fn wait_for_stream(&self, _stream: Stream) -> Result<()> {
        bail!(Unimplemented, "this device has no streams")
    }

    /// Has later work in `stream` start after the submissions so far, and after all that the
    /// device's own stream waits for. It doesn't block.
    fn signal_stream(&self, _stream: Stream) -> Result<()> {
        bail!(Unimplemented, "this device has no streams")
    }

    /// Makes a buffer that shares the memory of a graphics API's own, and gives its size, which
    /// is not 0. Rust values reach only a driver that is linked into the program.
    fn import_object(&self, _object: &dyn Any) -> Result<(Self::Buffer, u64)> {
        bail!(Unimplemented, "this device takes no buffers of another API")
    }

    /// The reverse of [`import_object`](Self::import_object). The value keeps the memory alive
    /// after the buffer is dropped, and the host doesn't pool such a buffer.
    fn export_object(&self, _buffer: &Self::Buffer) -> Result<Box<dyn Any + Send>> {
        bail!(Unimplemented, "this device's buffers are not those of another API")
    }

    /// Loads an executable in one of the device's formats, and describes its kernels.
    fn load(&self, source: &ExecutableSource<'_>) -> Result<(Self::Executable, Vec<KernelInfo>)> {
        bail!(Unimplemented, "this device can't load `{}` executables", source.format)
    }

    /// Offers a function to the executables that are loaded afterwards, before any earlier one of
    /// that name. Only for a device that sets [`DeviceInfo::takes_imports`].
    ///
    /// # Safety
    /// Until the device is dropped, any thread's kernel may call `function` with `context`.
    unsafe fn add_import(
        &self,
        _name: &str,
        _function: ImportFn,
        _context: *mut c_void,
    ) -> Result<()> {
        bail!(Unimplemented, "this device takes no executable imports")
    }

    /// The same for the functions of one of IREE's executable plugins.
    ///
    /// # Safety
    /// The plugin keeps IREE's contract, and a linked one stays loaded.
    unsafe fn add_executable_plugin(&self, _source: ExecutablePluginSource<'_>) -> Result<()> {
        bail!(Unimplemented, "this device takes no executable plugins")
    }

    /// Answers a program's question about the device, or `None` if it doesn't know the question.
    fn query(&self, _category: &str, _key: &str) -> Option<i64> {
        None
    }

    /// Starts any submissions that the device is holding back to batch them.
    fn flush(&self) {}

    /// Uses a thread that is waiting for this device's work, to run that work or poll for it.
    /// Returns soon after the wait is over, and at once when it has no use for the thread.
    fn wait(&self, _wait: &Wait<'_>) {}

    /// Releases what the device keeps only for speed.
    fn trim(&self) {}
}

/// Which device to open, and how.
#[non_exhaustive]
pub struct OpenRequest {
    /// The device's position in [`Driver::devices`].
    pub ordinal: usize,
    /// The options of the device URI, in order.
    pub options: Vec<(String, String)>,
    /// The new device's link to the host.
    pub host: Host,
}

impl OpenRequest {
    /// Refuses an ordinal that isn't below `device_count`, and an option not among `known`.
    pub fn check(&self, device_count: usize, known: &[&str]) -> Result<()> {
        ensure!(
            self.ordinal < device_count,
            NotFound,
            "there is no device {}: the driver has {device_count}, numbered from 0",
            self.ordinal
        );
        for (key, _) in &self.options {
            ensure!(
                known.contains(&key.as_str()),
                InvalidArgument,
                "unknown device option `{}`; the driver takes {}",
                key.escape_debug(),
                if known.is_empty() { "none".to_owned() } else { known.join(", ") }
            );
        }
        Ok(())
    }

    /// The last value given for an option.
    pub fn option(&self, key: &str) -> Option<&str> {
        self.options.iter().rfind(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }
}

/// An executable to load.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ExecutableSource<'a> {
    /// The format, such as `vulkan-spirv-fb`.
    pub format: &'a str,
    /// The contents, at any alignment. Nothing has checked them.
    pub data: &'a [u8],
    /// Values that the program fixes for all of the executable's kernels.
    pub constants: &'a [u32],
    /// What to call it in errors, such as a file name. May be empty.
    pub label: &'a str,
    /// Values for the named constants that the source lets its user override.
    pub overrides: &'a [(String, String)],
}

impl<'a> ExecutableSource<'a> {
    /// A source with no constants, label or overrides.
    pub fn new(format: &'a str, data: &'a [u8]) -> Self {
        Self { format, data, constants: &[], label: "", overrides: &[] }
    }
}

/// A function that a kernel imports. It takes its parameters, its context and a reserved null, and
/// returns 0 unless it failed.
pub type ImportFn = unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_void) -> i32;

/// The entry point of one of IREE's executable plugins.
pub type PluginQueryFn = unsafe extern "C" fn(u32, *mut c_void) -> *const c_void;

/// The code of one of IREE's executable plugins, in either form that the table can pass.
#[derive(Clone, Copy, Debug)]
pub enum ExecutablePluginSource<'a> {
    /// It is in the process already, and this is its entry point.
    Linked(PluginQueryFn),
    /// The contents of an embedded ELF file. Nothing has checked them.
    Embedded(&'a [u8]),
}

/// A run of host memory. It owns nothing.
#[derive(Clone, Copy, Debug)]
pub struct HostMemory {
    address: NonNull<u8>,
    size: usize,
    writable: bool,
    /// It came from the host, for one import. Safe code can keep a copy after that has been freed.
    pub(crate) is_lent: bool,
}

// SAFETY: it is only an address; whoever dereferences it answers for the access.
unsafe impl Send for HostMemory {}
// SAFETY: as above.
unsafe impl Sync for HostMemory {}

impl HostMemory {
    /// Describes `size` bytes at `address`.
    ///
    /// # Safety
    /// They are initialised, and stay readable (and writable, if `writable`) for as long as the
    /// buffer or owner that this is handed over with lives.
    pub unsafe fn new(address: NonNull<u8>, size: usize, writable: bool) -> Self {
        Self { address, size, writable, is_lent: false }
    }

    /// The first byte.
    pub fn address(&self) -> NonNull<u8> {
        self.address
    }

    /// The number of bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether they may be written.
    pub fn is_writable(&self) -> bool {
        self.writable
    }
}

/// A host thread's wait for a device's work.
pub struct Wait<'a> {
    pub(crate) stop: &'a AtomicU32,
    pub(crate) deadline: Option<Instant>,
}

impl Wait<'_> {
    /// Whether the thread should go back to its caller.
    pub fn is_over(&self) -> bool {
        self.stop.load(Ordering::Acquire) != 0
            || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// The time until the wait's deadline, if it has one.
    pub fn remaining(&self) -> Option<Duration> {
        self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }
}
