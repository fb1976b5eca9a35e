/* Halvik's C API. Generated from the sources of halvik-capi: do not edit.
 *
 * Errors. A function that can fail returns HALVIK_OK or a code, and halvik_last_error() has the
 * cause. Nothing unwinds out of the library, and no callback may unwind or jump into it.
 *
 * Handles. Each of the opaque types is a handle. The caller owns those that it gets, and gives each
 * to halvik_release() once. A function only borrows the handles that it is given, and an object
 * keeps alive what it needs. A handle that is null, released or of another kind is an error. After a
 * failure *out is null.
 *
 * Other pointers are null, which is an error unless a function says otherwise or the array is
 * empty, or valid for the length given. They are borrowed for the call, unless a function says
 * otherwise. Text ends with a zero, and is UTF-8; a path on Unix is any bytes.
 *
 * A struct that begins with `size` only ever grows at its end. Zero it, and set `size` to its
 * sizeof. The other structs never change.
 *
 * Any thread may use any handle, also at once. */

#ifndef HALVIK_H
#define HALVIK_H

#include <stddef.h>
#include <stdint.h>

/* DLPack's; include dlpack.h to look inside. */
struct DLManagedTensorVersioned;

/* The codes of failures. */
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

/* The kinds of device. */
#define HALVIK_DEVICE_OTHER 0
#define HALVIK_DEVICE_CPU 1
#define HALVIK_DEVICE_SOFTWARE_GPU 2
#define HALVIK_DEVICE_INTEGRATED_GPU 3
#define HALVIK_DEVICE_DISCRETE_GPU 4

/* The types of element, named as in MLIR. A BOOL takes a byte. */
#define HALVIK_ELEMENT_BOOL 0x13000008u
#define HALVIK_ELEMENT_I8 0x10000008u
#define HALVIK_ELEMENT_I16 0x10000010u
#define HALVIK_ELEMENT_I32 0x10000020u
#define HALVIK_ELEMENT_I64 0x10000040u
#define HALVIK_ELEMENT_SI8 0x11000008u
#define HALVIK_ELEMENT_SI16 0x11000010u
#define HALVIK_ELEMENT_SI32 0x11000020u
#define HALVIK_ELEMENT_SI64 0x11000040u
#define HALVIK_ELEMENT_UI8 0x12000008u
#define HALVIK_ELEMENT_UI16 0x12000010u
#define HALVIK_ELEMENT_UI32 0x12000020u
#define HALVIK_ELEMENT_UI64 0x12000040u
#define HALVIK_ELEMENT_F16 0x21000010u
#define HALVIK_ELEMENT_BF16 0x22000010u
#define HALVIK_ELEMENT_F32 0x21000020u
#define HALVIK_ELEMENT_F64 0x21000040u
#define HALVIK_ELEMENT_CF64 0x23000040u
#define HALVIK_ELEMENT_CF128 0x23000080u
#define HALVIK_ELEMENT_F8E5M2 0x24000008u
#define HALVIK_ELEMENT_F8E4M3FN 0x25000008u
#define HALVIK_ELEMENT_F8E5M2FNUZ 0x26000008u
#define HALVIK_ELEMENT_F8E4M3FNUZ 0x27000008u
#define HALVIK_ELEMENT_F8E8M0FNU 0x28000008u

// As a length: from the offset to the end.
#define HALVIK_WHOLE_BUFFER UINT64_MAX

// A flag of halvik_buffer_import: the memory is never written.
#define HALVIK_IMPORT_READ_ONLY 1

// As the time-out of a wait: none.
#define HALVIK_FOREVER UINT64_MAX

// Bytes on a device, for transfers, tensors and kernels.
typedef struct halvik_buffer_t halvik_buffer_t;

// Stops the calls that it is given to.
typedef struct halvik_canceller_t halvik_canceller_t;

// Modules with their kernels and constants on their devices, and their own globals. Calls into one
// context take turns; separate contexts run side by side.
typedef struct halvik_context_t halvik_context_t;

// An open device.
typedef struct halvik_device_t halvik_device_t;

// A kind of device, such as "local-task" or "vulkan".
typedef struct halvik_driver_t halvik_driver_t;

// A function of a context.
typedef struct halvik_function_t halvik_function_t;

// A WGSL compute entry point, compiled for a device.
typedef struct halvik_kernel_t halvik_kernel_t;

// A verified .vmfb file. One for the CPU holds native code, and is as trusted as a shared library.
typedef struct halvik_module_t halvik_module_t;

// A result that C can't look into, such as a list. It can be passed to another call.
typedef struct halvik_object_t halvik_object_t;

// Weights by name, from files or memory.
typedef struct halvik_parameters_t halvik_parameters_t;

// The drivers that a program can use.
typedef struct halvik_registry_t halvik_registry_t;

// A 64-bit value that only rises. It belongs to no device, so any device can wait for any other.
typedef struct halvik_semaphore_t halvik_semaphore_t;

// Dense, row-major elements on a device. Reading it, passing it to a function or dispatching a
// kernel on it comes after earlier calls and dispatches that use it.
typedef struct halvik_tensor_t halvik_tensor_t;

// HALVIK_OK, or the HALVIK_CODE_* of a failure. Later releases may add codes.
typedef uint32_t halvik_status_t;

// Describes a driver.
typedef struct halvik_driver_info_t {
  // Set by the caller.
  size_t size;
  // The scheme of its devices' URIs.
  const char *name;
  // One line about it.
  const char *description;
} halvik_driver_info_t;

// Describes a device.
typedef struct halvik_device_info_t {
  // Set by the caller.
  size_t size;
  // A HALVIK_DEVICE_* value.
  uint32_t kind;
  // What opens it, such as "vulkan://0".
  const char *uri;
  // Its name, for people.
  const char *name;
} halvik_device_info_t;

// Gives the caller its `user` pointer back. It is called once, on any thread. Null does nothing.
typedef void (*halvik_release_fn)(void *user);

// The moment at which a semaphore reaches a value.
typedef struct halvik_timepoint_t {
  // Borrowed.
  struct halvik_semaphore_t *semaphore;
  // The value.
  uint64_t value;
} halvik_timepoint_t;

// Orders queued work, as nothing else does. If the work or one of its waits fails, its signals
// fail with that cause. Work that is refused touches no semaphore.
typedef struct halvik_sync_t {
  // Set by the caller.
  size_t size;
  // The work starts when all of these are reached.
  const struct halvik_timepoint_t *wait;
  // How many there are.
  size_t wait_count;
  // Its end signals all of these.
  const struct halvik_timepoint_t *signal;
  // How many there are.
  size_t signal_count;
} halvik_sync_t;

// Work on the host. A status other than HALVIK_OK fails what it signals.
typedef halvik_status_t (*halvik_host_fn)(void *user);

// An executable import, as IREE defines it. A kernel calls it with the address of its parameters,
// on several threads at once. It returns 0, or else a status that fails the dispatch. It must not
// call this library.
typedef int (*halvik_import_fn)(void *params, void *user, void *reserved);

// A HALVIK_ELEMENT_* value: the number that compiled modules use. Its low byte is the element's
// bits. Integers of one width stand for each other.
typedef uint32_t halvik_element_t;

// Describes a tensor.
typedef struct halvik_tensor_info_t {
  // Set by the caller.
  size_t size;
  // The dimensions, the outermost first.
  const uint64_t *shape;
  // How many there are; 0 for a scalar.
  size_t rank;
  // The type of its elements.
  halvik_element_t element;
  // The bytes that they take.
  uint64_t byte_size;
} halvik_tensor_info_t;

// Whether an exchange through DLPack copies: a HALVIK_COPY_* value.
typedef uint32_t halvik_copy_t;

// Parameters for one scope of a module.
typedef struct halvik_scope_t {
  // The scope; "" is the unnamed one, and null is every scope.
  const char *name;
  // The context takes the set as it is now.
  struct halvik_parameters_t *parameters;
} halvik_scope_t;

// What a context is made of.
typedef struct halvik_context_desc_t {
  // Set by the caller.
  size_t size;
  // Each of a module's devices becomes the first of these that suits it.
  struct halvik_device_t *const *devices;
  // At least 1.
  size_t device_count;
  // Each may call those before it.
  struct halvik_module_t *const *modules;
  // At least 1.
  size_t module_count;
  // Those with a scope's name are searched in order, and then those for every scope.
  const struct halvik_scope_t *scopes;
  // How many there are.
  size_t scope_count;
} halvik_context_desc_t;

// A HALVIK_VALUE_* value.
typedef uint32_t halvik_value_kind_t;

// Describes a function.
typedef struct halvik_function_info_t {
  // Set by the caller.
  size_t size;
  // Its name, without its module's.
  const char *name;
  // Its arguments' and results' types, for people.
  const char *declaration;
  // The kind of each argument.
  const halvik_value_kind_t *arguments;
  // How many there are.
  size_t argument_count;
  // The kind of each result.
  const halvik_value_kind_t *results;
  // How many there are.
  size_t result_count;
} halvik_function_info_t;

// Settings for one call. A field that is zero does nothing. Stopping a call doesn't stop the
// kernels that it has queued, and leaves the context usable.
typedef struct halvik_call_options_t {
  // Set by the caller.
  size_t size;
  // Can end the call with HALVIK_CODE_CANCELLED.
  struct halvik_canceller_t *canceller;
  // For a function compiled with --iree-execution-model=async-external: the call returns once
  // its work is queued, and its results wait for the signals when they are used.
  const struct halvik_sync_t *sync;
  // Ends the call with HALVIK_CODE_DEADLINE_EXCEEDED after this long.
  uint64_t timeout_ns;
} halvik_call_options_t;

// What a value holds.
typedef union halvik_payload_t {
  int64_t i64;
  int32_t i32;
  float f32;
  double f64;
  struct halvik_tensor_t *tensor;
  struct halvik_buffer_t *buffer;
  struct halvik_object_t *object;
} halvik_payload_t;

// An argument or a result.
typedef struct halvik_value_t {
  // Which member of `of` it is.
  halvik_value_kind_t kind;
  // The number or handle.
  union halvik_payload_t of;
} halvik_value_t;

// The value of a WGSL `override`.
typedef struct halvik_override_t {
  // Its name or @id.
  const char *name;
  // A number or a boolean, as text.
  const char *value;
} halvik_override_t;

// Settings for compiling a kernel. A field that is zero does nothing.
typedef struct halvik_kernel_options_t {
  // Set by the caller.
  size_t size;
  // Needed where the source has several.
  const char *entry_point;
  // Names the source in errors, as its file's name would.
  const char *label;
  // Values for its overrides.
  const struct halvik_override_t *overrides;
  // How many there are.
  size_t override_count;
} halvik_kernel_options_t;

// Describes a kernel.
typedef struct halvik_kernel_info_t {
  // Set by the caller.
  size_t size;
  // Its entry point.
  const char *name;
  // How many bindings a dispatch passes.
  size_t binding_count;
  // How many 32-bit words its var<immediate> has.
  uint32_t constant_count;
  // The invocations of one workgroup, in x, y and z.
  uint32_t workgroup_size[3];
} halvik_kernel_info_t;

// Success.
#define HALVIK_OK 0

// Share the memory where that can be.
#define HALVIK_COPY_IF_NEEDED 0

// Share the memory, or fail with HALVIK_CODE_FAILED_PRECONDITION.
#define HALVIK_COPY_NEVER 1

// Copy.
#define HALVIK_COPY_ALWAYS 2

// No object.
#define HALVIK_VALUE_NULL 0

// `of.i32`. Booleans and narrower integers travel as one too.
#define HALVIK_VALUE_I32 1

// `of.i64`.
#define HALVIK_VALUE_I64 2

// `of.f32`.
#define HALVIK_VALUE_F32 3

// `of.f64`.
#define HALVIK_VALUE_F64 4

// `of.tensor`.
#define HALVIK_VALUE_TENSOR 5

// `of.buffer`, such as the storage for a result.
#define HALVIK_VALUE_BUFFER 6

// `of.object`. In a halvik_function_info_t, anything but a number.
#define HALVIK_VALUE_OBJECT 7

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The cause of this thread's latest failure, or "" if it has had none. The library owns the text,
// which lasts until the thread's next failure or its end.
const char *halvik_last_error(void);

// The library's release, such as "0.1.0". The library owns the text, which lasts for ever.
const char *halvik_version(void);

// Gives up a handle of any kind, in any order: what other objects and queued work use stays alive
// for them. Null is ignored. The last use of a device waits for its running work, and cancels work
// that is still blocked.
halvik_status_t halvik_release(const void *handle);

// How many handles the process holds, for finding leaks. Nothing changes owner.
size_t halvik_handle_count(void);

// Makes a registry of the built-in drivers and the plugins on HALVIK_DRIVER_PATH, and starts none
// of them. The caller owns *out.
halvik_status_t halvik_registry_create(struct halvik_registry_t **out);

// Adds the drivers of a shared library, in place of any with the same names. That runs its code,
// and it stays loaded for ever. The arguments are borrowed.
halvik_status_t halvik_registry_load_plugin(struct halvik_registry_t *registry, const char *path);

// Counts its drivers. The registry is borrowed.
halvik_status_t halvik_registry_driver_count(const struct halvik_registry_t *registry,
                                             size_t *count);

// Gets one of its drivers. The caller owns *out.
halvik_status_t halvik_registry_driver(const struct halvik_registry_t *registry,
                                       size_t index,
                                       struct halvik_driver_t **out);

// Describes a driver. Its handle owns the text.
halvik_status_t halvik_driver_info(const struct halvik_driver_t *driver,
                                   struct halvik_driver_info_t *info);

// Starts a driver and counts its devices. With none it fails, and says why. The driver is
// borrowed.
halvik_status_t halvik_driver_device_count(const struct halvik_driver_t *driver, size_t *count);

// Describes one of a driver's devices, of which the best is first. The driver's handle owns the
// text.
halvik_status_t halvik_driver_device_info(const struct halvik_driver_t *driver,
                                          size_t index,
                                          struct halvik_device_info_t *info);

// Opens the device DRIVER[://NUMBER][?KEY=VALUE&...], such as "local-task" or "vulkan://1". The
// caller owns *out.
halvik_status_t halvik_device_open(const struct halvik_registry_t *registry,
                                   const char *uri,
                                   struct halvik_device_t **out);

// Opens the best device that can run a module: a real GPU, else the CPU, else a software GPU. The
// caller owns *out.
halvik_status_t halvik_device_open_for_module(const struct halvik_registry_t *registry,
                                              const struct halvik_module_t *module,
                                              struct halvik_device_t **out);

// Opens the best device that loads kernels of a format, such as "wgsl". The caller owns *out.
halvik_status_t halvik_device_open_for_format(const struct halvik_registry_t *registry,
                                              const char *format,
                                              struct halvik_device_t **out);

// Describes a device. Its handle owns the text.
halvik_status_t halvik_device_info(const struct halvik_device_t *device,
                                   struct halvik_device_info_t *info);

// Fails with the cause if the device has been lost; then open a new one. The device is borrowed.
halvik_status_t halvik_device_check(const struct halvik_device_t *device);

// Allocates `size` bytes, whose contents are unspecified. The caller owns *out.
halvik_status_t halvik_buffer_create(const struct halvik_device_t *device,
                                     uint64_t size,
                                     struct halvik_buffer_t **out);

// Makes a buffer that shares host memory, or fails if the device can't: it never copies. Kernels
// need an address that 64 divides. The library holds the memory until it calls `release`, which it
// does when the buffer and its work are gone, or at once if this fails. The caller owns *out.
halvik_status_t halvik_buffer_import(const struct halvik_device_t *device,
                                     void *data,
                                     size_t size,
                                     uint32_t flags,
                                     halvik_release_fn release,
                                     void *user,
                                     struct halvik_buffer_t **out);

// Makes a buffer that is part of another's memory. The caller owns *out.
halvik_status_t halvik_buffer_subspan(const struct halvik_buffer_t *buffer,
                                      uint64_t offset,
                                      uint64_t length,
                                      struct halvik_buffer_t **out);

// Gets its length in bytes. The buffer is borrowed.
halvik_status_t halvik_buffer_size(const struct halvik_buffer_t *buffer, uint64_t *size);

// Copies bytes to the host. It doesn't wait for queued work. The arguments are borrowed.
halvik_status_t halvik_buffer_read(const struct halvik_buffer_t *buffer,
                                   uint64_t offset,
                                   void *data,
                                   size_t size);

// Copies bytes from the host. It doesn't wait for queued work. The arguments are borrowed.
halvik_status_t halvik_buffer_write(struct halvik_buffer_t *buffer,
                                    uint64_t offset,
                                    const void *data,
                                    size_t size);

// Makes a semaphore. The caller owns *out.
halvik_status_t halvik_semaphore_create(uint64_t value, struct halvik_semaphore_t **out);

// Gets its value, or fails as the semaphore has. The semaphore is borrowed.
halvik_status_t halvik_semaphore_query(const struct halvik_semaphore_t *semaphore, uint64_t *value);

// Raises it to a value above its present one. The semaphore is borrowed.
halvik_status_t halvik_semaphore_signal(struct halvik_semaphore_t *semaphore, uint64_t value);

// Fails it, and everything that waits for it now or later. The first cause stays. The semaphore is
// borrowed, and the message is copied.
halvik_status_t halvik_semaphore_fail(struct halvik_semaphore_t *semaphore,
                                      halvik_status_t code,
                                      const char *message);

// Blocks until it has reached a value, has failed, or the time-out has passed, which gives
// HALVIK_CODE_DEADLINE_EXCEEDED. A time-out of 0 only looks. The semaphore is borrowed.
halvik_status_t halvik_semaphore_wait(const struct halvik_semaphore_t *semaphore,
                                      uint64_t value,
                                      uint64_t timeout_ns);

// The same, until all of the timepoints are reached. They are borrowed.
halvik_status_t halvik_wait_all(const struct halvik_timepoint_t *timepoints,
                                size_t count,
                                uint64_t timeout_ns);

// The same, until one of the semaphores has reached its value. They are borrowed.
halvik_status_t halvik_wait_any(const struct halvik_timepoint_t *timepoints,
                                size_t count,
                                uint64_t timeout_ns);

// Queues work that only waits and signals. Like each halvik_queue_* function it never waits for a
// semaphore, and takes null for a `sync` with nothing in it. The arguments are borrowed.
halvik_status_t halvik_queue_barrier(struct halvik_device_t *device,
                                     const struct halvik_sync_t *sync);

// Allocates in queue order. The buffer can be given to later work at once, and has memory from the
// signals on. The caller owns *out.
halvik_status_t halvik_queue_alloca(struct halvik_device_t *device,
                                    const struct halvik_sync_t *sync,
                                    uint64_t size,
                                    struct halvik_buffer_t **out);

// Frees the memory of such a buffer in queue order. The caller still owns the buffer's handle.
halvik_status_t halvik_queue_dealloca(struct halvik_device_t *device,
                                      const struct halvik_sync_t *sync,
                                      struct halvik_buffer_t *buffer);

// Repeats a pattern of 1, 2, 4 or 8 bytes over a range that is aligned to it. The pattern is copied
// now, and the rest is borrowed.
halvik_status_t halvik_queue_fill(struct halvik_device_t *device,
                                  const struct halvik_sync_t *sync,
                                  struct halvik_buffer_t *target,
                                  uint64_t offset,
                                  uint64_t length,
                                  const void *pattern,
                                  size_t pattern_size);

// Writes bytes to a buffer. They are copied now, and the rest is borrowed.
halvik_status_t halvik_queue_update(struct halvik_device_t *device,
                                    const struct halvik_sync_t *sync,
                                    struct halvik_buffer_t *target,
                                    uint64_t offset,
                                    const void *data,
                                    size_t size);

// Copies a range to one that doesn't overlap it. The arguments are borrowed.
halvik_status_t halvik_queue_copy(struct halvik_device_t *device,
                                  const struct halvik_sync_t *sync,
                                  const struct halvik_buffer_t *source,
                                  uint64_t source_offset,
                                  struct halvik_buffer_t *target,
                                  uint64_t target_offset,
                                  uint64_t length);

// Runs `call` on a thread of the library's, where it may block and use this API. If a wait fails
// it is not called. The library holds `user` until it calls `release`, which it does in every case.
halvik_status_t halvik_queue_host_call(struct halvik_device_t *device,
                                       const struct halvik_sync_t *sync,
                                       halvik_host_fn call,
                                       halvik_release_fn release,
                                       void *user);

// Offers `call` to the executables that a CPU device loads from now on, as the import `name`. It
// comes before any earlier function of that name. The library holds `user` until it calls
// `release`, which it does when the device has closed, or at once if this fails.
halvik_status_t halvik_device_add_import(const struct halvik_device_t *device,
                                         const char *name,
                                         halvik_import_fn call,
                                         halvik_release_fn release,
                                         void *user);

// The same for the functions of one of IREE's executable plugins: a shared library, which stays
// loaded for ever, or an embedded ELF file whose name ends with ".sos". That runs its code. The
// arguments are borrowed.
halvik_status_t halvik_device_load_executable_plugin(const struct halvik_device_t *device,
                                                     const char *path);

// Makes a tensor from exactly the bytes of its elements, which are copied now. The caller owns
// *out.
halvik_status_t halvik_tensor_create(const struct halvik_device_t *device,
                                     halvik_element_t element,
                                     const uint64_t *shape,
                                     size_t rank,
                                     const void *data,
                                     size_t size,
                                     struct halvik_tensor_t **out);

// Makes a tensor whose bytes are all zero. The caller owns *out.
halvik_status_t halvik_tensor_zeros(const struct halvik_device_t *device,
                                    halvik_element_t element,
                                    const uint64_t *shape,
                                    size_t rank,
                                    struct halvik_tensor_t **out);

// Makes a tensor that shares the start of one of the device's buffers. It doesn't know of work
// that was queued on the buffer. The caller owns *out, and still owns the buffer.
halvik_status_t halvik_tensor_from_buffer(const struct halvik_device_t *device,
                                          halvik_element_t element,
                                          const uint64_t *shape,
                                          size_t rank,
                                          const struct halvik_buffer_t *buffer,
                                          struct halvik_tensor_t **out);

// Waits for a tensor's work, and makes a buffer that shares its bytes. The caller owns *out.
halvik_status_t halvik_tensor_buffer(const struct halvik_tensor_t *tensor,
                                     struct halvik_buffer_t **out);

// Describes a tensor. Its handle owns the shape.
halvik_status_t halvik_tensor_info(const struct halvik_tensor_t *tensor,
                                   struct halvik_tensor_info_t *info);

// Waits for a tensor's work, and copies its elements to `data`, whose size must be exactly theirs.
// The arguments are borrowed.
halvik_status_t halvik_tensor_read(const struct halvik_tensor_t *tensor, void *data, size_t size);

// Gets the tensor on a device: the same memory if it is there, and otherwise a copy. The caller
// owns *out, and still owns the tensor.
halvik_status_t halvik_tensor_to_device(const struct halvik_tensor_t *tensor,
                                        const struct halvik_device_t *device,
                                        struct halvik_tensor_t **out);

// Puts another library's tensor, which is in host memory, on a device. That memory is shared if
// the device works on the host's, and the elements are dense, row-major and at an address that 64
// divides. The library takes `source`, and calls its deleter once, on any thread, even if this
// fails. The caller owns *out.
halvik_status_t halvik_tensor_from_dlpack(const struct halvik_device_t *device,
                                          struct DLManagedTensorVersioned *source,
                                          halvik_copy_t copy,
                                          struct halvik_tensor_t **out);

// Waits for a tensor's work, and hands it to another library in host memory: its own on a CPU
// device, and otherwise a copy. The caller owns *out, and calls its deleter once.
halvik_status_t halvik_tensor_to_dlpack(const struct halvik_tensor_t *tensor,
                                        halvik_copy_t copy,
                                        struct DLManagedTensorVersioned **out);

// Reads a file, which may change or go afterwards. The caller owns *out.
halvik_status_t halvik_module_open(const char *path, struct halvik_module_t **out);

// Maps a file, which starts sooner, but trusts that nothing changes or shortens the file while
// anything uses the module. The caller owns *out.
halvik_status_t halvik_module_map(const char *path, struct halvik_module_t **out);

// Gets the same module, to be run with no native code and no unchecked SPIR-V. A context that has
// it runs only kernels whose every access is checked, or is refused. The caller owns *out.
halvik_status_t halvik_module_untrusted(const struct halvik_module_t *module,
                                        struct halvik_module_t **out);

// Reads a module from bytes, which are copied now. The caller owns *out.
halvik_status_t halvik_module_from_memory(const void *data,
                                          size_t size,
                                          struct halvik_module_t **out);

// Counts the functions that are meant to be called. The module is borrowed.
halvik_status_t halvik_module_function_count(const struct halvik_module_t *module, size_t *count);

// Gets the name of one of them. The module's handle owns the text.
halvik_status_t halvik_module_function_name(const struct halvik_module_t *module,
                                            size_t index,
                                            const char **name);

// Makes an empty set. The caller owns *out.
halvik_status_t halvik_parameters_create(struct halvik_parameters_t **out);

// Adds those of an IRPA, GGUF or safetensors file, or of a safetensors index. A key that the set
// has already stays as it is. `mode` is "copy" (or null), "mmap", "preload", "file", "file_async"
// or "writable". With "copy", a context copies what it needs as it is made, and the file may then
// change or go. "mmap" trusts that it doesn't. The arguments are borrowed.
halvik_status_t halvik_parameters_load(struct halvik_parameters_t *parameters,
                                       const char *path,
                                       const char *mode);

// Adds one whose key is new. The key and the bytes are copied now.
halvik_status_t halvik_parameters_add(struct halvik_parameters_t *parameters,
                                      const char *key,
                                      const void *data,
                                      size_t size);

// Writes them as an IRPA archive. A failure leaves an old file whole. The arguments are borrowed.
halvik_status_t halvik_parameters_save(const struct halvik_parameters_t *parameters,
                                       const char *path);

// Sets a module up on a device, and runs its initialiser. The caller owns *out.
halvik_status_t halvik_context_create(const struct halvik_device_t *device,
                                      const struct halvik_module_t *module,
                                      struct halvik_context_t **out);

// The same, with parameters or with several modules or devices. The caller owns *out.
halvik_status_t halvik_context_create_with(const struct halvik_context_desc_t *desc,
                                           struct halvik_context_t **out);

// Finds "function" or "module.function"; for null, the last module's only one. The caller owns
// *out.
halvik_status_t halvik_context_function(const struct halvik_context_t *context,
                                        const char *name,
                                        struct halvik_function_t **out);

// Describes a function. Its handle owns the text and the arrays.
halvik_status_t halvik_function_info(const struct halvik_function_t *function,
                                     struct halvik_function_info_t *info);

// Finds the position of an argument by its name, which a module that Halvik compiled has.
halvik_status_t halvik_function_input_index(const struct halvik_function_t *function,
                                            const char *name,
                                            size_t *out);

// The same for a result.
halvik_status_t halvik_function_output_index(const struct halvik_function_t *function,
                                             const char *name,
                                             size_t *out);

// Calls a function, and returns when its results are ready. `options` may be null. The arguments
// are borrowed. The caller owns the handle in each result, and has none to release after a failure.
halvik_status_t halvik_function_call(const struct halvik_function_t *function,
                                     const struct halvik_call_options_t *options,
                                     const struct halvik_value_t *arguments,
                                     size_t argument_count,
                                     struct halvik_value_t *results,
                                     size_t result_count);

// Makes a canceller. The caller owns *out.
halvik_status_t halvik_canceller_create(struct halvik_canceller_t **out);

// Makes its running and later calls fail, without waiting for them. The canceller is borrowed.
halvik_status_t halvik_canceller_cancel(struct halvik_canceller_t *canceller);

// Compiles WGSL, which is not trusted: it can't reach outside its bindings. `options` may be null.
// The caller owns *out.
halvik_status_t halvik_kernel_create(const struct halvik_device_t *device,
                                     const char *wgsl,
                                     const struct halvik_kernel_options_t *options,
                                     struct halvik_kernel_t **out);

// Describes a kernel. Its handle owns the text.
halvik_status_t halvik_kernel_info(const struct halvik_kernel_t *kernel,
                                   struct halvik_kernel_info_t *info);

// Queues a run on tensors, which are its bindings in the order of group and then binding, and
// returns at once. `workgroups` is three counts: x, y and z. If the run fails, so does every later
// use of the tensors. The arguments are borrowed.
//
// A tensor whose elements are not the scalars of its binding is refused, unless they are narrower
// ones for u32, or bytes or 32-bit words for a struct. `constants` are the var<immediate>'s bits.
halvik_status_t halvik_kernel_dispatch(const struct halvik_kernel_t *kernel,
                                       const uint32_t *workgroups,
                                       const uint32_t *constants,
                                       size_t constant_count,
                                       struct halvik_tensor_t *const *tensors,
                                       size_t tensor_count);

// Queues a run on whole buffers, in the order that `sync` gives it. The arguments are borrowed.
halvik_status_t halvik_queue_dispatch(struct halvik_device_t *device,
                                      const struct halvik_sync_t *sync,
                                      const struct halvik_kernel_t *kernel,
                                      const uint32_t *workgroups,
                                      const uint32_t *constants,
                                      size_t constant_count,
                                      struct halvik_buffer_t *const *buffers,
                                      size_t buffer_count);

// Gives this process's number among those that mpirun started, and how many there are: 0 of 1 if
// it is alone. Its contexts are that rank of a program with collectives. This loads MPI, and
// initialises it unless the program has, with MPI_THREAD_MULTIPLE. The first call waits until every
// rank has made one, or has created a context with collectives.
halvik_status_t halvik_mpi_world(uint32_t *rank, uint32_t *count);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* HALVIK_H */

#ifndef HALVIK_HELPERS
#define HALVIK_HELPERS

/* A tensor as an argument. The value borrows it. */
static inline halvik_value_t halvik_tensor_value(halvik_tensor_t *tensor) {
  halvik_value_t value = {HALVIK_VALUE_TENSOR, {0}};
  value.of.tensor = tensor;
  return value;
}

#endif
