/* The contract between Halvik and its drivers. Generated from src/abi.rs: do not edit.
 *
 * A struct that begins with `size` only ever grows at its end. Its writer sets `size` to the size
 * that it was compiled with, and its reader takes a field past that size as zero. The other
 * structs never change. No call may unwind. */

#ifndef HALVIK_DRIVER_H
#define HALVIK_DRIVER_H

#include <stdint.h>

/* The status codes of HalvikHost::make_error. */
#define HALVIK_CODE_CANCELLED 1
#define HALVIK_CODE_UNKNOWN 2
#define HALVIK_CODE_INVALID_ARGUMENT 3
#define HALVIK_CODE_DEADLINE_EXCEEDED 4
#define HALVIK_CODE_NOT_FOUND 5
#define HALVIK_CODE_ALREADY_EXISTS 6
#define HALVIK_CODE_PERMISSION_DENIED 7
#define HALVIK_CODE_RESOURCE_EXHAUSTED 8
#define HALVIK_CODE_FAILED_PRECONDITION 9
#define HALVIK_CODE_ABORTED 10
#define HALVIK_CODE_OUT_OF_RANGE 11
#define HALVIK_CODE_UNIMPLEMENTED 12
#define HALVIK_CODE_INTERNAL 13
#define HALVIK_CODE_UNAVAILABLE 14
#define HALVIK_CODE_DATA_LOSS 15
#define HALVIK_CODE_UNAUTHENTICATED 16
#define HALVIK_CODE_DEFERRED 17
#define HALVIK_CODE_INCOMPATIBLE 18

/* The name of the extension whose table is a HalvikImportHostMemory. */
#define HALVIK_IMPORT_HOST_MEMORY "halvik.import_host_memory"

/* The name of the extension whose table is a HalvikExecutableImports. */
#define HALVIK_EXECUTABLE_IMPORTS "halvik.executable_imports"

/* The name of the extension whose table is a HalvikDeviceMemory. */
#define HALVIK_DEVICE_MEMORY "halvik.device_memory"

/* The name of the extension whose table is a HalvikPinnedMemory. */
#define HALVIK_PINNED_MEMORY "halvik.pinned_memory"

// The major version of this table. It is also in the name of a plugin's entry point.
#define HALVIK_ABI_MAJOR 1

// A device that is none of the other kinds.
#define HALVIK_DEVICE_OTHER 0

// The host's own processor.
#define HALVIK_DEVICE_CPU 1

// A GPU that is emulated on the host's processor.
#define HALVIK_DEVICE_SOFTWARE_GPU 2

// A GPU that shares the host's memory.
#define HALVIK_DEVICE_INTEGRATED_GPU 3

// A GPU with memory of its own.
#define HALVIK_DEVICE_DISCRETE_GPU 4

// Submissions run one after another, in the order of their `submit` calls, each seeing the writes
// of those before it. The host then submits dependent work without waiting for completions.
#define HALVIK_FEATURE_IN_ORDER 1

// Every buffer has a host address, at which the host reads and writes it with no flush.
#define HALVIK_FEATURE_HOST_MEMORY 2

// The device runs `HALVIK_COMMAND_DISPATCH_INDIRECT`.
#define HALVIK_FEATURE_INDIRECT_DISPATCH 4

// The device fills in `HalvikSubmission::timestamps`.
#define HALVIK_FEATURE_TIMESTAMPS 8

// The device's work goes on even while a thread waits for it from inside `complete`.
#define HALVIK_FEATURE_REENTRANT_WAIT 16

// It isn't known whether the kernel writes the binding.
#define HALVIK_BINDING_UNKNOWN 0

// The kernel never writes the binding.
#define HALVIK_BINDING_READ 1

// The kernel may write the binding.
#define HALVIK_BINDING_WRITE 2

// Later commands start after earlier ones end, and see their writes. Commands with no barrier
// between them may run in any order, or at once.
#define HALVIK_COMMAND_BARRIER 0

// Repeats `data` (1, 2, 4 or 8 bytes) over range 0, whose offset and length it divides.
#define HALVIK_COMMAND_FILL 1

// Copies `data` to range 0, which is as long.
#define HALVIK_COMMAND_UPLOAD 2

// Copies range 0 to `data`, which is as long.
#define HALVIK_COMMAND_DOWNLOAD 3

// Copies range 0 to range 1, which is as long. They may share a buffer, but never overlap.
#define HALVIK_COMMAND_COPY 4

// Runs a kernel over `workgroups`, none of which is 0. The ranges are its bindings, which may
// overlap, and `data` holds its 32-bit constants, aligned.
#define HALVIK_COMMAND_DISPATCH 5

// A dispatch whose workgroup counts, which may be 0, are three 32-bit values read from range 0
// when the command runs. The bindings follow. Range 0 has an offset that 4 divides.
#define HALVIK_COMMAND_DISPATCH_INDIRECT 6

// Memory that only the device reaches.
#define HALVIK_MEMORY_DEVICE 0

// Host memory that is locked in place, and that the device reaches at the same address.
#define HALVIK_MEMORY_PINNED 1

// Memory that moves to whichever of the host and the device touches it.
#define HALVIK_MEMORY_MANAGED 2

// A failure, made by `HalvikHost::make_error`. A null pointer means success. Returning one to
// the host, or passing one to it, gives it up.
typedef struct HalvikError HalvikError;

// A run of bytes, or UTF-8 text with no terminator. `data` may be null when `size` is 0.
typedef struct HalvikBytes {
  // The first byte.
  const void *data;
  // The number of bytes.
  uint64_t size;
} HalvikBytes;

// A device that could be opened.
typedef struct HalvikDeviceListing {
  // The size of this struct.
  uint32_t size;
  // A `HALVIK_DEVICE_*` value.
  uint32_t kind;
  // Its name, for people.
  struct HalvikBytes name;
} HalvikDeviceListing;

// A named setting.
typedef struct HalvikOption {
  // The name.
  struct HalvikBytes key;
  // The value, as text.
  struct HalvikBytes value;
} HalvikOption;

// Which device to open, and how. Valid during the call.
typedef struct HalvikOpenRequest {
  // The size of this struct.
  uint32_t size;
  // The device's position in what `list_devices` gives. The driver refuses one past the end.
  uint32_t ordinal;
  // What to pass to `complete` and `lose_device`. Valid until `close_device` returns.
  void *owner;
  // The options of the device URI. The driver refuses one that it doesn't know.
  const struct HalvikOption *options;
  // The length of `options`.
  uint32_t option_count;
} HalvikOpenRequest;

// What an open device can do. It and its text are valid until the device is closed.
typedef struct HalvikDeviceInfo {
  // The size of this struct.
  uint32_t size;
  // A `HALVIK_DEVICE_*` value.
  uint32_t kind;
  // Its name, for people.
  struct HalvikBytes name;
  // `HALVIK_FEATURE_*` bits.
  uint64_t features;
  // The largest size that `allocate` may be asked for.
  uint64_t max_buffer_size;
  // The executable formats that it loads, separated by commas, the native one first.
  struct HalvikBytes formats;
} HalvikDeviceInfo;

// One step of a submission. A kind added later is sent only to a device that asks for it.
typedef struct HalvikCommand {
  // The size of this struct, and so the distance to the next command.
  uint32_t size;
  // A `HALVIK_COMMAND_*` value.
  uint32_t kind;
  // Where its ranges begin in `HalvikSubmission::ranges`.
  uint32_t first_range;
  // How many ranges it has.
  uint32_t range_count;
  // Host memory, as its kind says. Only a download writes it.
  void *data;
  // The length of `data` in bytes.
  uint64_t data_size;
  // For a dispatch, the driver's executable.
  void *executable;
  // For a dispatch, which of its kernels to run.
  uint32_t kernel;
  // For a direct dispatch, the number of workgroups in x, y and z.
  uint32_t workgroups[3];
} HalvikCommand;

// Part of a buffer. It lies inside the buffer, at any offset and length.
typedef struct HalvikRange {
  // The driver's buffer. Null, with `length` 0, for an empty binding; no other range is empty.
  void *buffer;
  // The first byte.
  uint64_t offset;
  // The number of bytes.
  uint64_t length;
} HalvikRange;

// Validated work that is ready to run. The struct is valid during `submit`; all that it points
// to, buffers and executables included, stays valid until the driver completes it.
typedef struct HalvikSubmission {
  // The size of this struct.
  uint32_t size;
  // The number of commands, at least 1.
  uint32_t command_count;
  // What to pass to `complete`.
  uint64_t ticket;
  // The first command. Step by its `size`, as `halvik_command` does.
  const struct HalvikCommand *commands;
  // The ranges of all commands.
  const struct HalvikRange *ranges;
  // Null unless dispatches are being profiled. Otherwise two zeroed values for each command, in
  // which the driver puts when each dispatch began and ended, in nanoseconds since any moment
  // that is the same for the whole submission.
  uint64_t *timestamps;
} HalvikSubmission;

// An executable to load. Valid during the call.
typedef struct HalvikExecutableSource {
  // The size of this struct.
  uint32_t size;
  // The length of `constants`.
  uint32_t constant_count;
  // Values that the program fixes for all of the executable's kernels.
  const uint32_t *constants;
  // One of the device's formats.
  struct HalvikBytes format;
  // The contents, at any alignment. Nothing has checked them.
  struct HalvikBytes data;
  // What to call it in errors, such as a file name. May be empty.
  struct HalvikBytes label;
  // Values for the named constants that the source lets its user override.
  const struct HalvikOption *overrides;
  // The length of `overrides`.
  uint32_t override_count;
} HalvikExecutableSource;

// What a kernel needs of one binding. The host refuses a dispatch that doesn't meet it.
typedef struct HalvikBinding {
  // The least length in bytes.
  uint64_t min_length;
  // The greatest length in bytes, or 0 for no limit.
  uint64_t max_length;
  // A power of two that divides the offset (with `HALVIK_FEATURE_HOST_MEMORY`, the address) of
  // a binding that isn't empty, or 0 for any.
  uint32_t alignment;
  // A `HALVIK_BINDING_*` value.
  uint32_t access;
} HalvikBinding;

// One kernel of an executable. It and all it points to are valid until the executable is freed.
typedef struct HalvikKernel {
  // The size of this struct.
  uint32_t size;
  // How many 32-bit constants a dispatch passes.
  uint32_t constant_count;
  // Its name.
  struct HalvikBytes name;
  // Its bindings, in the order in which a dispatch passes them.
  const struct HalvikBinding *bindings;
  // The length of `bindings`.
  uint32_t binding_count;
  // The invocations of one workgroup, in x, y and z.
  uint32_t workgroup_size[3];
} HalvikKernel;

// A driver. Any thread may call it, several at once. Fields after `submit` may be null, but the
// three on executables go together.
typedef struct HalvikDriver {
  // The size of this struct.
  uint32_t size;
  // The scheme of its device URIs: lower-case letters, digits, `-` and `_`.
  struct HalvikBytes name;
  // One line about it, for people.
  struct HalvikBytes description;
  // Every executable format that one of its devices might load, separated by commas. With it
  // the host passes over a driver that can't run a module, without starting it.
  struct HalvikBytes formats;
  // Passed to `list_devices` and `open_device`.
  void *context;
  // Calls `add` for each device, the best first. With none, it returns an error that says why.
  struct HalvikError *(*list_devices)(void *context,
                                      void *list,
                                      void (*add)(void *list,
                                                  const struct HalvikDeviceListing *device));
  // Opens a device, and stores it and its description.
  struct HalvikError *(*open_device)(void *context,
                                     const struct HalvikOpenRequest *request,
                                     void **device,
                                     const struct HalvikDeviceInfo **info);
  // Closes a device and ends its threads. Its submissions are complete, though a `complete` call
  // may still be returning, and its buffers and executables are freed. It is never called on a
  // thread that is inside a call to the host.
  void (*close_device)(void *device);
  // Allocates `size` bytes, at least 1, and stores a handle that isn't null. The contents are
  // any initialised bytes. With `HALVIK_FEATURE_HOST_MEMORY` it also stores the host address,
  // which 64 divides. The host pools allocations, so a driver need not.
  struct HalvikError *(*allocate)(void *device, uint64_t size, void **buffer, void **address);
  // Frees an allocated or imported buffer that no open submission uses.
  void (*free_buffer)(void *device, void *buffer);
  // Starts a submission. The driver completes it, now or later, on any thread, with no further
  // call from the host. Unless the device is in order, submissions are independent.
  void (*submit)(void *device, const struct HalvikSubmission *submission);
  // Loads an executable, and stores a handle that isn't null.
  struct HalvikError *(*load_executable)(void *device,
                                         const struct HalvikExecutableSource *source,
                                         void **executable);
  // Describes an executable's kernel, or returns null if `index` is past the last.
  const struct HalvikKernel *(*describe_kernel)(void *executable, uint32_t index);
  // Frees an executable that no open submission uses.
  void (*free_executable)(void *device, void *executable);
  // Answers a program's question about the device: stores the value and returns 1, or returns 0
  // if it doesn't know the question.
  uint32_t (*query)(void *device,
                    struct HalvikBytes category,
                    struct HalvikBytes key,
                    int64_t *value);
  // Starts any submissions that the driver is holding back to batch them.
  void (*flush)(void *device);
  // Lends the driver a thread that is waiting for its work. It returns soon after `*stop`, which
  // another thread may set and so is read atomically, is not 0, or `timeout_ns` has passed
  // (`UINT64_MAX` is for ever), and at once when it has no use for the thread.
  void (*wait)(void *device, const uint32_t *stop, uint64_t timeout_ns);
  // Releases what the driver keeps only for speed.
  void (*trim)(void *device);
  // Returns the table of the named optional ability, valid until the device is closed, or null.
  const void *(*extension)(void *device, struct HalvikBytes name);
} HalvikDriver;

// What a plugin's entry point returns. It and its drivers live as long as the process.
typedef struct HalvikPlugin {
  // The size of this struct.
  uint32_t size;
  // The length of `drivers`.
  uint32_t driver_count;
  // The plugin's drivers.
  const struct HalvikDriver *const *drivers;
} HalvikPlugin;

// What the host offers a plugin. It lives as long as the process, and any thread may call it.
typedef struct HalvikHost {
  // The size of this struct.
  uint32_t size;
  // Makes an error from a canonical status code and a message, which is copied.
  struct HalvikError *(*make_error)(uint32_t code, struct HalvikBytes message);
  // Ends a submission: call it exactly once for each, when its writes are visible and the
  // driver no longer uses anything in it. The host may call the driver again from inside this
  // call (anything but `close_device`), so hold no lock.
  void (*complete)(void *owner, uint64_t ticket, struct HalvikError *error);
  // Reports that the device can do no more work. The host fails everything that waits for it,
  // and submits nothing further. Open submissions must still be completed, which frees what
  // they hold. The same rule on locks applies as for `complete`.
  void (*lose_device)(void *owner, struct HalvikError *cause);
} HalvikHost;

// A plugin's one exported function. It is named `halvik_plugin_v1`, with an optional `_suffix`
// so that several plugins can also be linked into one program. It starts nothing, and returns
// null if it can't work at all. It may be called again, also by another host in the process, so
// `host` belongs with the tables that the call returns, and not in a global.
typedef const struct HalvikPlugin *(*HalvikPluginEntry)(const struct HalvikHost *host);

// The extension `halvik.import_host_memory`: buffers over memory that the host already has.
typedef struct HalvikImportHostMemory {
  // The size of this struct.
  uint32_t size;
  // Stores a buffer that shares the `size` bytes (at least 1) at `address`, and the offset of
  // `address` in it, or returns an error. It never copies. The memory stays valid until
  // `free_buffer` returns, and can't be written unless `writable` is 1. Two imports may share
  // memory, so a copy between them can overlap: its target may then end up with any bytes.
  struct HalvikError *(*import)(void *device,
                                void *address,
                                uint64_t size,
                                uint32_t writable,
                                void **buffer,
                                uint64_t *offset);
} HalvikImportHostMemory;

// A function that a kernel imports. It returns 0, or a status that fails the dispatch. Any thread
// may call it, several at once.
typedef int32_t (*HalvikImportFn)(void *params, void *context, void *reserved);

// The entry point of one of IREE's executable plugins, `iree_hal_executable_plugin_query`.
typedef const void *(*HalvikPluginQueryFn)(uint32_t max_version, void *reserved);

// The extension `halvik.executable_imports`: a program's own functions, for the executables that
// are loaded afterwards. Of those with one name, the latest is used.
typedef struct HalvikExecutableImports {
  // The size of this struct.
  uint32_t size;
  // Adds a function, or returns an error. It and `context` are valid until `close_device`
  // returns; `name` only during the call.
  struct HalvikError *(*add_function)(void *device,
                                      struct HalvikBytes name,
                                      HalvikImportFn function,
                                      void *context);
  // Starts a plugin and adds its functions, or returns an error. `query` stays loaded for ever.
  // If it is null, the plugin is the embedded ELF `file`, which is valid only during the call.
  struct HalvikError *(*add_plugin)(void *device, HalvikPluginQueryFn query, struct HalvikBytes file);
} HalvikExecutableImports;

// The extension `halvik.device_memory`: sharing memory with other libraries that use the device,
// and ordering work against their streams. Addresses and streams are those of the device's own
// API. Only for a device with `HALVIK_FEATURE_IN_ORDER` and without `HALVIK_FEATURE_HOST_MEMORY`.
// The host ignores a table that lacks one of these four calls.
//
// Any device may be given stream 1, which is CUDA's legacy default stream. One whose API has no
// such stream refuses it.
typedef struct HalvikDeviceMemory {
  // The size of this struct.
  uint32_t size;
  // DLPack's device type and number for the device's memory.
  int32_t dlpack_device[2];
  // The stream that runs the device's submissions. Another library may wait for it, or make it
  // wait, until the device is closed.
  uint64_t stream;
  // Stores a buffer that shares the `size` bytes (at least 1) at `address`, the offset of
  // `address` in it, and a `HALVIK_MEMORY_*` value; or returns an error if the device can't reach
  // them. It never copies. The buffer begins where any binding can, so that the offset has the
  // alignment of the address. The memory stays valid until `free_buffer` returns.
  struct HalvikError *(*import)(void *device,
                                uint64_t address,
                                uint64_t size,
                                void **buffer,
                                uint64_t *offset,
                                uint32_t *kind);
  // Stores the address at which a buffer begins. The host never reuses such a buffer. Another
  // library may let go of it with work still queued, so `free_buffer` first waits for that work.
  struct HalvikError *(*export_buffer)(void *device, void *buffer, uint64_t *address);
  // Has later submissions start after the work that is in `stream` now. It doesn't block.
  struct HalvikError *(*wait_for_stream)(void *device, uint64_t stream);
  // Has later work in `stream` start after the submissions so far, and after all that the
  // device's own stream waits for. It doesn't block.
  struct HalvikError *(*signal_stream)(void *device, uint64_t stream);
} HalvikDeviceMemory;

// The extension `halvik.pinned_memory`: host memory that the device reaches in place. The host
// uses it for the buffers that are asked for as host-local.
typedef struct HalvikPinnedMemory {
  // The size of this struct.
  uint32_t size;
  // As `HalvikDriver::allocate`, and it always stores the host address.
  struct HalvikError *(*allocate)(void *device, uint64_t size, void **buffer, void **address);
} HalvikPinnedMemory;

#endif  /* HALVIK_DRIVER_H */

#ifndef HALVIK_DRIVER_HELPERS
#define HALVIK_DRIVER_HELPERS

#ifdef __cplusplus
extern "C" {
#endif

/* The function that a plugin defines; see HalvikPluginEntry. */
#ifdef _WIN32
__declspec(dllexport)
#else
__attribute__((visibility("default")))
#endif
const HalvikPlugin *halvik_plugin_v1(const HalvikHost *host);

#ifdef __cplusplus
}
#endif

/* Initialises a HalvikBytes from a string literal. */
#define HALVIK_TEXT(literal) {(literal), sizeof(literal) - 1}

/* A submission's command, wherever a later host's longer commands put it. */
static inline const HalvikCommand *halvik_command(const HalvikSubmission *submission,
                                                  uint32_t index) {
  const char *first = (const char *)submission->commands;
  return (const HalvikCommand *)(first + (uint64_t)index * submission->commands->size);
}

#endif
