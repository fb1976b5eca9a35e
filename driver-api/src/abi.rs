//! The C table, from which `include/halvik_driver.h` is generated.
//!
//! A struct that begins with `size` only ever grows at its end. Its writer sets `size` to the
//! size that it was compiled with, and its reader takes a field past that size as zero. The other
//! structs never change. No call may unwind.

use std::ffi::c_void;

/// The major version of this table. It is also in the name of a plugin's entry point.
pub const HALVIK_ABI_MAJOR: u32 = 1;

/// A run of bytes, or UTF-8 text with no terminator. `data` may be null when `size` is 0.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HalvikBytes {
    /// The first byte.
    pub data: *const c_void,
    /// The number of bytes.
    pub size: u64,
}

/// A failure, made by `HalvikHost::make_error`. A null pointer means success. Returning one to
/// the host, or passing one to it, gives it up.
pub struct HalvikError {
    _opaque: (),
}

/// What the host offers a plugin. It lives as long as the process, and any thread may call it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HalvikHost {
    /// The size of this struct.
    pub size: u32,
    /// Makes an error from a canonical status code and a message, which is copied.
    pub make_error: unsafe extern "C" fn(code: u32, message: HalvikBytes) -> *mut HalvikError,
    /// Ends a submission: call it exactly once for each, when its writes are visible and the
    /// driver no longer uses anything in it. The host may call the driver again from inside this
    /// call (anything but `close_device`), so hold no lock.
    pub complete: unsafe extern "C" fn(owner: *mut c_void, ticket: u64, error: *mut HalvikError),
    /// Reports that the device can do no more work. The host fails everything that waits for it,
    /// and submits nothing further. Open submissions must still be completed, which frees what
    /// they hold. The same rule on locks applies as for `complete`.
    pub lose_device: unsafe extern "C" fn(owner: *mut c_void, cause: *mut HalvikError),
}

/// What a plugin's entry point returns. It and its drivers live as long as the process.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HalvikPlugin {
    /// The size of this struct.
    pub size: u32,
    /// The length of `drivers`.
    pub driver_count: u32,
    /// The plugin's drivers.
    pub drivers: *const *const HalvikDriver,
}

/// A plugin's one exported function. It is named `halvik_plugin_v1`, with an optional `_suffix`
/// so that several plugins can also be linked into one program. It starts nothing, and returns
/// null if it can't work at all. It may be called again, also by another host in the process, so
/// `host` belongs with the tables that the call returns, and not in a global.
pub type HalvikPluginEntry = unsafe extern "C" fn(host: *const HalvikHost) -> *const HalvikPlugin;

/// A device that is none of the other kinds.
pub const HALVIK_DEVICE_OTHER: u32 = 0;
/// The host's own processor.
pub const HALVIK_DEVICE_CPU: u32 = 1;
/// A GPU that is emulated on the host's processor.
pub const HALVIK_DEVICE_SOFTWARE_GPU: u32 = 2;
/// A GPU that shares the host's memory.
pub const HALVIK_DEVICE_INTEGRATED_GPU: u32 = 3;
/// A GPU with memory of its own.
pub const HALVIK_DEVICE_DISCRETE_GPU: u32 = 4;

/// Submissions run one after another, in the order of their `submit` calls, each seeing the writes
/// of those before it. The host then submits dependent work without waiting for completions.
pub const HALVIK_FEATURE_IN_ORDER: u64 = 1;
/// Every buffer has a host address, at which the host reads and writes it with no flush.
pub const HALVIK_FEATURE_HOST_MEMORY: u64 = 2;
/// The device runs `HALVIK_COMMAND_DISPATCH_INDIRECT`.
pub const HALVIK_FEATURE_INDIRECT_DISPATCH: u64 = 4;
/// The device fills in `HalvikSubmission::timestamps`.
pub const HALVIK_FEATURE_TIMESTAMPS: u64 = 8;
/// The device's work goes on even while a thread waits for it from inside `complete`.
pub const HALVIK_FEATURE_REENTRANT_WAIT: u64 = 16;

/// A device that could be opened.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HalvikDeviceListing {
    /// The size of this struct.
    pub size: u32,
    /// A `HALVIK_DEVICE_*` value.
    pub kind: u32,
    /// Its name, for people.
    pub name: HalvikBytes,
}

/// A named setting.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HalvikOption {
    /// The name.
    pub key: HalvikBytes,
    /// The value, as text.
    pub value: HalvikBytes,
}

/// Which device to open, and how. Valid during the call.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HalvikOpenRequest {
    /// The size of this struct.
    pub size: u32,
    /// The device's position in what `list_devices` gives. The driver refuses one past the end.
    pub ordinal: u32,
    /// What to pass to `complete` and `lose_device`. Valid until `close_device` returns.
    pub owner: *mut c_void,
    /// The options of the device URI. The driver refuses one that it doesn't know.
    pub options: *const HalvikOption,
    /// The length of `options`.
    pub option_count: u32,
}

/// What an open device can do. It and its text are valid until the device is closed.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HalvikDeviceInfo {
    /// The size of this struct.
    pub size: u32,
    /// A `HALVIK_DEVICE_*` value.
    pub kind: u32,
    /// Its name, for people.
    pub name: HalvikBytes,
    /// `HALVIK_FEATURE_*` bits.
    pub features: u64,
    /// The largest size that `allocate` may be asked for.
    pub max_buffer_size: u64,
    /// The executable formats that it loads, separated by commas, the native one first.
    pub formats: HalvikBytes,
}

/// An executable to load. Valid during the call.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HalvikExecutableSource {
    /// The size of this struct.
    pub size: u32,
    /// The length of `constants`.
    pub constant_count: u32,
    /// Values that the program fixes for all of the executable's kernels.
    pub constants: *const u32,
    /// One of the device's formats.
    pub format: HalvikBytes,
    /// The contents, at any alignment. Nothing has checked them.
    pub data: HalvikBytes,
    /// What to call it in errors, such as a file name. May be empty.
    pub label: HalvikBytes,
    /// Values for the named constants that the source lets its user override.
    pub overrides: *const HalvikOption,
    /// The length of `overrides`.
    pub override_count: u32,
}

/// It isn't known whether the kernel writes the binding.
pub const HALVIK_BINDING_UNKNOWN: u32 = 0;
/// The kernel never writes the binding.
pub const HALVIK_BINDING_READ: u32 = 1;
/// The kernel may write the binding.
pub const HALVIK_BINDING_WRITE: u32 = 2;

/// What a kernel needs of one binding. The host refuses a dispatch that doesn't meet it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HalvikBinding {
    /// The least length in bytes.
    pub min_length: u64,
    /// The greatest length in bytes, or 0 for no limit.
    pub max_length: u64,
    /// A power of two that divides the offset (with `HALVIK_FEATURE_HOST_MEMORY`, the address) of
    /// a binding that isn't empty, or 0 for any.
    pub alignment: u32,
    /// A `HALVIK_BINDING_*` value.
    pub access: u32,
}

/// One kernel of an executable. It and all it points to are valid until the executable is freed.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HalvikKernel {
    /// The size of this struct.
    pub size: u32,
    /// How many 32-bit constants a dispatch passes.
    pub constant_count: u32,
    /// Its name.
    pub name: HalvikBytes,
    /// Its bindings, in the order in which a dispatch passes them.
    pub bindings: *const HalvikBinding,
    /// The length of `bindings`.
    pub binding_count: u32,
    /// The invocations of one workgroup, in x, y and z.
    pub workgroup_size: [u32; 3],
}

/// Part of a buffer. It lies inside the buffer, at any offset and length.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HalvikRange {
    /// The driver's buffer. Null, with `length` 0, for an empty binding; no other range is empty.
    pub buffer: *mut c_void,
    /// The first byte.
    pub offset: u64,
    /// The number of bytes.
    pub length: u64,
}

/// Later commands start after earlier ones end, and see their writes. Commands with no barrier
/// between them may run in any order, or at once.
pub const HALVIK_COMMAND_BARRIER: u32 = 0;
/// Repeats `data` (1, 2, 4 or 8 bytes) over range 0, whose offset and length it divides.
pub const HALVIK_COMMAND_FILL: u32 = 1;
/// Copies `data` to range 0, which is as long.
pub const HALVIK_COMMAND_UPLOAD: u32 = 2;
/// Copies range 0 to `data`, which is as long.
pub const HALVIK_COMMAND_DOWNLOAD: u32 = 3;
/// Copies range 0 to range 1, which is as long. They may share a buffer, but never overlap.
pub const HALVIK_COMMAND_COPY: u32 = 4;
/// Runs a kernel over `workgroups`, none of which is 0. The ranges are its bindings, which may
/// overlap, and `data` holds its 32-bit constants, aligned.
pub const HALVIK_COMMAND_DISPATCH: u32 = 5;
/// A dispatch whose workgroup counts, which may be 0, are three 32-bit values read from range 0
/// when the command runs. The bindings follow. Range 0 has an offset that 4 divides.
pub const HALVIK_COMMAND_DISPATCH_INDIRECT: u32 = 6;

/// One step of a submission. A kind added later is sent only to a device that asks for it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HalvikCommand {
    /// The size of this struct, and so the distance to the next command.
    pub size: u32,
    /// A `HALVIK_COMMAND_*` value.
    pub kind: u32,
    /// Where its ranges begin in `HalvikSubmission::ranges`.
    pub first_range: u32,
    /// How many ranges it has.
    pub range_count: u32,
    /// Host memory, as its kind says. Only a download writes it.
    pub data: *mut c_void,
    /// The length of `data` in bytes.
    pub data_size: u64,
    /// For a dispatch, the driver's executable.
    pub executable: *mut c_void,
    /// For a dispatch, which of its kernels to run.
    pub kernel: u32,
    /// For a direct dispatch, the number of workgroups in x, y and z.
    pub workgroups: [u32; 3],
}

/// Validated work that is ready to run. The struct is valid during `submit`; all that it points
/// to, buffers and executables included, stays valid until the driver completes it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HalvikSubmission {
    /// The size of this struct.
    pub size: u32,
    /// The number of commands, at least 1.
    pub command_count: u32,
    /// What to pass to `complete`.
    pub ticket: u64,
    /// The first command. Step by its `size`, as `halvik_command` does.
    pub commands: *const HalvikCommand,
    /// The ranges of all commands.
    pub ranges: *const HalvikRange,
    /// Null unless dispatches are being profiled. Otherwise two zeroed values for each command, in
    /// which the driver puts when each dispatch began and ended, in nanoseconds since any moment
    /// that is the same for the whole submission.
    pub timestamps: *mut u64,
}

/// A driver. Any thread may call it, several at once. Fields after `submit` may be null, but the
/// three on executables go together.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HalvikDriver {
    /// The size of this struct.
    pub size: u32,
    /// The scheme of its device URIs: lower-case letters, digits, `-` and `_`.
    pub name: HalvikBytes,
    /// One line about it, for people.
    pub description: HalvikBytes,
    /// Every executable format that one of its devices might load, separated by commas. With it
    /// the host passes over a driver that can't run a module, without starting it.
    pub formats: HalvikBytes,
    /// Passed to `list_devices` and `open_device`.
    pub context: *mut c_void,
    /// Calls `add` for each device, the best first. With none, it returns an error that says why.
    pub list_devices: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            list: *mut c_void,
            add: unsafe extern "C" fn(list: *mut c_void, device: *const HalvikDeviceListing),
        ) -> *mut HalvikError,
    >,
    /// Opens a device, and stores it and its description.
    pub open_device: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            request: *const HalvikOpenRequest,
            device: *mut *mut c_void,
            info: *mut *const HalvikDeviceInfo,
        ) -> *mut HalvikError,
    >,
    /// Closes a device and ends its threads. Its submissions are complete, though a `complete` call
    /// may still be returning, and its buffers and executables are freed. It is never called on a
    /// thread that is inside a call to the host.
    pub close_device: Option<unsafe extern "C" fn(device: *mut c_void)>,
    /// Allocates `size` bytes, at least 1, and stores a handle that isn't null. The contents are
    /// any initialised bytes. With `HALVIK_FEATURE_HOST_MEMORY` it also stores the host address,
    /// which 64 divides. The host pools allocations, so a driver need not.
    pub allocate: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            size: u64,
            buffer: *mut *mut c_void,
            address: *mut *mut c_void,
        ) -> *mut HalvikError,
    >,
    /// Frees an allocated or imported buffer that no open submission uses.
    pub free_buffer: Option<unsafe extern "C" fn(device: *mut c_void, buffer: *mut c_void)>,
    /// Starts a submission. The driver completes it, now or later, on any thread, with no further
    /// call from the host. Unless the device is in order, submissions are independent.
    pub submit:
        Option<unsafe extern "C" fn(device: *mut c_void, submission: *const HalvikSubmission)>,
    /// Loads an executable, and stores a handle that isn't null.
    pub load_executable: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            source: *const HalvikExecutableSource,
            executable: *mut *mut c_void,
        ) -> *mut HalvikError,
    >,
    /// Describes an executable's kernel, or returns null if `index` is past the last.
    pub describe_kernel:
        Option<unsafe extern "C" fn(executable: *mut c_void, index: u32) -> *const HalvikKernel>,
    /// Frees an executable that no open submission uses.
    pub free_executable: Option<unsafe extern "C" fn(device: *mut c_void, executable: *mut c_void)>,
    /// Answers a program's question about the device: stores the value and returns 1, or returns 0
    /// if it doesn't know the question.
    pub query: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            category: HalvikBytes,
            key: HalvikBytes,
            value: *mut i64,
        ) -> u32,
    >,
    /// Starts any submissions that the driver is holding back to batch them.
    pub flush: Option<unsafe extern "C" fn(device: *mut c_void)>,
    /// Lends the driver a thread that is waiting for its work. It returns soon after `*stop`, which
    /// another thread may set and so is read atomically, is not 0, or `timeout_ns` has passed
    /// (`UINT64_MAX` is for ever), and at once when it has no use for the thread.
    pub wait: Option<unsafe extern "C" fn(device: *mut c_void, stop: *const u32, timeout_ns: u64)>,
    /// Releases what the driver keeps only for speed.
    pub trim: Option<unsafe extern "C" fn(device: *mut c_void)>,
    /// Returns the table of the named optional ability, valid until the device is closed, or null.
    pub extension:
        Option<unsafe extern "C" fn(device: *mut c_void, name: HalvikBytes) -> *const c_void>,
}

/// The extension `halvik.import_host_memory`: buffers over memory that the host already has.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HalvikImportHostMemory {
    /// The size of this struct.
    pub size: u32,
    /// Stores a buffer that shares the `size` bytes (at least 1) at `address`, and the offset of
    /// `address` in it, or returns an error. It never copies. The memory stays valid until
    /// `free_buffer` returns, and can't be written unless `writable` is 1. Two imports may share
    /// memory, so a copy between them can overlap: its target may then end up with any bytes.
    pub import: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            address: *mut c_void,
            size: u64,
            writable: u32,
            buffer: *mut *mut c_void,
            offset: *mut u64,
        ) -> *mut HalvikError,
    >,
}

/// A function that a kernel imports. It returns 0, or a status that fails the dispatch. Any thread
/// may call it, several at once.
pub type HalvikImportFn = Option<
    unsafe extern "C" fn(params: *mut c_void, context: *mut c_void, reserved: *mut c_void) -> i32,
>;

/// The entry point of one of IREE's executable plugins, `iree_hal_executable_plugin_query`.
pub type HalvikPluginQueryFn =
    Option<unsafe extern "C" fn(max_version: u32, reserved: *mut c_void) -> *const c_void>;

/// The extension `halvik.executable_imports`: a program's own functions, for the executables that
/// are loaded afterwards. Of those with one name, the latest is used.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HalvikExecutableImports {
    /// The size of this struct.
    pub size: u32,
    /// Adds a function, or returns an error. It and `context` are valid until `close_device`
    /// returns; `name` only during the call.
    pub add_function: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            name: HalvikBytes,
            function: HalvikImportFn,
            context: *mut c_void,
        ) -> *mut HalvikError,
    >,
    /// Starts a plugin and adds its functions, or returns an error. `query` stays loaded for ever.
    /// If it is null, the plugin is the embedded ELF `file`, which is valid only during the call.
    pub add_plugin: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            query: HalvikPluginQueryFn,
            file: HalvikBytes,
        ) -> *mut HalvikError,
    >,
}

/// Memory that only the device reaches.
pub const HALVIK_MEMORY_DEVICE: u32 = 0;
/// Host memory that is locked in place, and that the device reaches at the same address.
pub const HALVIK_MEMORY_PINNED: u32 = 1;
/// Memory that moves to whichever of the host and the device touches it.
pub const HALVIK_MEMORY_MANAGED: u32 = 2;

/// The extension `halvik.device_memory`: sharing memory with other libraries that use the device,
/// and ordering work against their streams. Addresses and streams are those of the device's own
/// API. Only for a device with `HALVIK_FEATURE_IN_ORDER` and without `HALVIK_FEATURE_HOST_MEMORY`.
/// The host ignores a table that lacks one of these four calls.
///
/// Any device may be given stream 1, which is CUDA's legacy default stream. One whose API has no
/// such stream refuses it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HalvikDeviceMemory {
    /// The size of this struct.
    pub size: u32,
    /// DLPack's device type and number for the device's memory.
    pub dlpack_device: [i32; 2],
    /// The stream that runs the device's submissions. Another library may wait for it, or make it
    /// wait, until the device is closed.
    pub stream: u64,
    /// Stores a buffer that shares the `size` bytes (at least 1) at `address`, the offset of
    /// `address` in it, and a `HALVIK_MEMORY_*` value; or returns an error if the device can't reach
    /// them. It never copies. The buffer begins where any binding can, so that the offset has the
    /// alignment of the address. The memory stays valid until `free_buffer` returns.
    pub import: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            address: u64,
            size: u64,
            buffer: *mut *mut c_void,
            offset: *mut u64,
            kind: *mut u32,
        ) -> *mut HalvikError,
    >,
    /// Stores the address at which a buffer begins. The host never reuses such a buffer. Another
    /// library may let go of it with work still queued, so `free_buffer` first waits for that work.
    pub export_buffer: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            buffer: *mut c_void,
            address: *mut u64,
        ) -> *mut HalvikError,
    >,
    /// Has later submissions start after the work that is in `stream` now. It doesn't block.
    pub wait_for_stream:
        Option<unsafe extern "C" fn(device: *mut c_void, stream: u64) -> *mut HalvikError>,
    /// Has later work in `stream` start after the submissions so far, and after all that the
    /// device's own stream waits for. It doesn't block.
    pub signal_stream:
        Option<unsafe extern "C" fn(device: *mut c_void, stream: u64) -> *mut HalvikError>,
}

/// The extension `halvik.pinned_memory`: host memory that the device reaches in place. The host
/// uses it for the buffers that are asked for as host-local.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HalvikPinnedMemory {
    /// The size of this struct.
    pub size: u32,
    /// As `HalvikDriver::allocate`, and it always stores the host address.
    pub allocate: Option<
        unsafe extern "C" fn(
            device: *mut c_void,
            size: u64,
            buffer: *mut *mut c_void,
            address: *mut *mut c_void,
        ) -> *mut HalvikError,
    >,
}
