/* The C API as a program uses it; `tests/e2e/test_c.py` builds this as C99 and as C++, and runs it.
 *
 *   api DEVICE ADD ASYNC_ADD ECHO WEIGHTS SCRATCH_FILE
 */

#include <halvik.h>
/* The two headers must agree on the names that they share. */
#include <halvik_driver.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define OK(call) CHECK((call) == HALVIK_OK)
#define FAILS(call, code, text) CHECK((call) == HALVIK_CODE_##code && strstr(halvik_last_error(), text))
#define SIZED(type, name) \
  type name;              \
  memset(&name, 0, sizeof name); \
  name.size = sizeof name

static void fail(int line, const char *condition) {
  fprintf(stderr, "line %d: %s\nlast error: %s\n", line, condition, halvik_last_error());
  exit(1);
}

/* The handles of the running test, which are released in the order in which they were made. */
static const void *held[64];
static size_t held_count;
#define KEEP(call, handle) (OK(call), held[held_count++] = (handle))

static halvik_registry_t *registry;
static halvik_device_t *device;
static int is_cpu;
static char **paths;
enum { ADD, ASYNC_ADD, ECHO, WEIGHTS, SCRATCH };

static const uint64_t TWO_BY_TWO[] = {2, 2}, FOUR[] = {4};
static const float X[] = {1, 2, 3, 4}, TWICE_X[] = {2, 4, 6, 8};

static halvik_tensor_t *tensor_of(const uint64_t *shape, size_t rank, const float *four) {
  halvik_tensor_t *tensor;
  KEEP(halvik_tensor_create(device, HALVIK_ELEMENT_F32, shape, rank, four, 16, &tensor), tensor);
  return tensor;
}

static int holds(halvik_tensor_t *tensor, const float *four) {
  float found[4];
  OK(halvik_tensor_read(tensor, found, sizeof found));
  return memcmp(found, four, sizeof found) == 0;
}

static halvik_function_t *function_of(int path, const char *name) {
  halvik_module_t *module;
  halvik_context_t *context;
  halvik_function_t *function;
  OK(halvik_module_open(paths[path], &module));
  OK(halvik_context_create(device, module, &context));
  KEEP(halvik_context_function(context, name, &function), function);
  OK(halvik_release(module));
  OK(halvik_release(context));
  return function;
}

static halvik_semaphore_t *new_semaphore(void) {
  halvik_semaphore_t *semaphore;
  KEEP(halvik_semaphore_create(0, &semaphore), semaphore);
  return semaphore;
}

/* From `value` to the next, until the next call. */
static const halvik_sync_t *step(halvik_semaphore_t *semaphore, uint64_t value) {
  static halvik_timepoint_t points[2];
  static const halvik_sync_t sync = {sizeof sync, &points[0], 1, &points[1], 1};
  points[0].semaphore = points[1].semaphore = semaphore;
  points[0].value = value;
  points[1].value = value + 1;
  return &sync;
}

static void drivers_are_listed(void) {
  size_t count, devices;
  halvik_driver_t *driver;
  halvik_device_t *other;
  SIZED(halvik_driver_info_t, info);
  SIZED(halvik_device_info_t, first);
  OK(halvik_registry_driver_count(registry, &count));
  FAILS(halvik_registry_driver(registry, count, &driver), OUT_OF_RANGE, "no driver");
  KEEP(halvik_registry_driver(registry, 0, &driver), driver);
  OK(halvik_driver_info(driver, &info));
  OK(halvik_driver_device_count(driver, &devices));
  OK(halvik_driver_device_info(driver, 0, &first));
  CHECK(!strcmp(info.name, "local-task") && devices == 1);
  CHECK(!strcmp(first.uri, "local-task://0") && first.kind == HALVIK_DEVICE_CPU);
  other = device;
  FAILS(halvik_device_open(registry, "local_task", &other), NOT_FOUND, "did you mean");
  CHECK(other == NULL);
  FAILS(halvik_registry_load_plugin(registry, paths[ADD]), INVALID_ARGUMENT, "can't load plugin");
  OK(halvik_device_check(device));
}

static void structs_can_be_shorter_or_longer(void) {
  struct {
    halvik_device_info_t info;
    size_t later;
  } longer;
  struct {
    halvik_sync_t sync;
    size_t later;
  } sync;
  memset(&longer, 0xff, sizeof longer);
  longer.info.size = sizeof longer;
  OK(halvik_device_info(device, &longer.info));
  CHECK(longer.info.size == sizeof longer && longer.later == 0 && strstr(longer.info.uri, "://"));
  longer.info.size = offsetof(halvik_device_info_t, name);
  longer.info.name = "mine";
  OK(halvik_device_info(device, &longer.info));
  CHECK(!strcmp(longer.info.name, "mine"));
  longer.info.size = 0;
  FAILS(halvik_device_info(device, &longer.info), INVALID_ARGUMENT, "size");

  memset(&sync, 0, sizeof sync);
  sync.sync.size = sizeof sync;
  OK(halvik_queue_barrier(device, &sync.sync));
  sync.later = 1;
  FAILS(halvik_queue_barrier(device, &sync.sync), UNIMPLEMENTED, "newer");
  sync.sync.signal_count = 99;
  sync.sync.size = offsetof(halvik_sync_t, signal);
  OK(halvik_queue_barrier(device, &sync.sync));
}

static void a_released_handle_is_an_error(void) {
  halvik_semaphore_t *semaphore;
  OK(halvik_semaphore_create(0, &semaphore));
  OK(halvik_release(semaphore));
  FAILS(halvik_semaphore_signal(semaphore, 1), INVALID_ARGUMENT, "released");
  FAILS(halvik_release(semaphore), INVALID_ARGUMENT, "released");
  OK(halvik_release(NULL));
}

static void count_release(void *count) { ++*(int *)count; }

typedef struct {
  halvik_buffer_t *buffer;
  halvik_semaphore_t *released;
  uint8_t seen[8];
} peek_t;

static halvik_status_t peek(void *user) {
  peek_t *it = (peek_t *)user;
  return halvik_buffer_read(it->buffer, 0, it->seen, sizeof it->seen);
}

static void end_peek(void *user) { OK(halvik_semaphore_signal(((peek_t *)user)->released, 1)); }

static void queued_work_waits_for_its_semaphores(void) {
  const uint8_t seven = 7, expected[] = {7, 7, 7, 'a', 'b', 'c', 7, 7};
  halvik_semaphore_t *clock = new_semaphore();
  halvik_buffer_t *scratch, *part;
  uint64_t number;
  peek_t call;
  call.released = new_semaphore();
  KEEP(halvik_buffer_create(device, 8, &call.buffer), call.buffer);
  KEEP(halvik_queue_alloca(device, step(clock, 1), 16, &scratch), scratch);
  OK(halvik_queue_fill(device, step(clock, 2), scratch, 0, HALVIK_WHOLE_BUFFER, &seven, 1));
  OK(halvik_queue_update(device, step(clock, 3), scratch, 5, "abc", 3));
  OK(halvik_queue_copy(device, step(clock, 4), scratch, 2, call.buffer, 0, 8));
  OK(halvik_queue_dealloca(device, step(clock, 5), scratch));
  OK(halvik_queue_host_call(device, step(clock, 6), peek, end_peek, &call));
  FAILS(halvik_semaphore_wait(clock, 2, 0), DEADLINE_EXCEEDED, "");
  OK(halvik_semaphore_signal(clock, 1));

  halvik_timepoint_t points[] = {{clock, 7}, {call.released, 1}, {new_semaphore(), 1}};
  OK(halvik_wait_all(points, 2, HALVIK_FOREVER));
  OK(halvik_wait_any(points, 3, HALVIK_FOREVER));
  FAILS(halvik_wait_all(points, 3, 1000), DEADLINE_EXCEEDED, "");
  halvik_timepoint_t twice[] = {{clock, 9}, {clock, 7}, {clock, 8}};
  OK(halvik_wait_any(twice, 3, 0));
  FAILS(halvik_wait_all(twice, 3, 0), DEADLINE_EXCEEDED, "");
  OK(halvik_semaphore_query(clock, &number));
  CHECK(number == 7 && !memcmp(call.seen, expected, 8));

  KEEP(halvik_buffer_subspan(call.buffer, 4, HALVIK_WHOLE_BUFFER, &part), part);
  OK(halvik_buffer_size(part, &number));
  OK(halvik_buffer_write(part, 1, "z", 1));
  OK(halvik_buffer_read(call.buffer, 3, call.seen, 3));
  CHECK(number == 4 && !memcmp(call.seen, "abz", 3));
  FAILS(halvik_buffer_read(part, 2, call.seen, 3), OUT_OF_RANGE, "");
  CHECK(halvik_buffer_create(device, UINT64_MAX - 100, &part) != HALVIK_OK);
}

static halvik_status_t lose_data(void *user) { return user ? HALVIK_OK : HALVIK_CODE_DATA_LOSS; }

static void failures_reach_waiters(void) {
  halvik_semaphore_t *first = new_semaphore(), *second = new_semaphore();
  int releases = 0;
  OK(halvik_queue_host_call(device, step(first, 0), lose_data, NULL, NULL));
  OK(halvik_queue_barrier(device, step(first, 1)));
  FAILS(halvik_semaphore_wait(first, 2, HALVIK_FOREVER), DATA_LOSS, "host call");
  OK(halvik_semaphore_fail(second, HALVIK_CODE_ABORTED, "my reason"));
  FAILS(halvik_semaphore_wait(second, 1, HALVIK_FOREVER), ABORTED, "my reason");
  FAILS(halvik_queue_host_call(NULL, NULL, lose_data, count_release, &releases), INVALID_ARGUMENT, "device");
  CHECK(releases == 1);
}

static float *aligned(char *storage) { return (float *)(((uintptr_t)storage + 63) / 64 * 64); }

static void host_memory_is_shared(void) {
  char storage[128];
  float *memory = aligned(storage);
  halvik_device_t *cpu;
  halvik_buffer_t *buffer;
  halvik_tensor_t *tensor;
  int releases = 0;
  KEEP(halvik_device_open(registry, "local-sync", &cpu), cpu);
  OK(halvik_buffer_import(cpu, memory, 16, 0, count_release, &releases, &buffer));
  OK(halvik_tensor_from_buffer(cpu, HALVIK_ELEMENT_F32, FOUR, 1, buffer, &tensor));
  OK(halvik_release(buffer));
  memcpy(memory, X, sizeof X);
  CHECK(holds(tensor, X) && releases == 0);
  OK(halvik_release(tensor));
  CHECK(releases == 1);

  KEEP(halvik_buffer_import(cpu, memory, 16, HALVIK_IMPORT_READ_ONLY, NULL, NULL, &buffer), buffer);
  FAILS(halvik_buffer_write(buffer, 0, X, 4), PERMISSION_DENIED, "");
  FAILS(halvik_buffer_import(cpu, memory, 16, 2, count_release, &releases, &buffer), INVALID_ARGUMENT, "flags");
  CHECK(releases == 2);
  FAILS(halvik_buffer_import(cpu, NULL, 16, 0, NULL, NULL, &buffer), INVALID_ARGUMENT, "null");
  KEEP(halvik_buffer_import(cpu, NULL, 0, 0, NULL, NULL, &buffer), buffer);
}

static void functions_are_described_and_called(void) {
  halvik_function_t *add = function_of(ADD, NULL), *divide = function_of(ECHO, "divide");
  halvik_value_t values[2], result;
  SIZED(halvik_function_info_t, info);
  SIZED(halvik_tensor_info_t, sum);
  OK(halvik_function_info(add, &info));
  CHECK(!strcmp(info.name, "add") && strstr(info.declaration, "tensor<?x2xf32>"));
  CHECK(info.argument_count == 2 && info.result_count == 1 && info.results[0] == HALVIK_VALUE_OBJECT);

  values[0] = values[1] = halvik_tensor_value(tensor_of(TWO_BY_TWO, 2, X));
  KEEP(halvik_function_call(add, NULL, values, 2, &result, 1), result.of.tensor);
  CHECK(result.kind == HALVIK_VALUE_TENSOR && holds(result.of.tensor, TWICE_X));
  OK(halvik_tensor_info(result.of.tensor, &sum));
  CHECK(sum.rank == 2 && sum.shape[1] == 2 && sum.element == HALVIK_ELEMENT_F32 && sum.byte_size == 16);
  FAILS(halvik_tensor_read(result.of.tensor, values, 12), INVALID_ARGUMENT, "takes 16 bytes");
  FAILS(halvik_function_call(add, NULL, values, 1, &result, 1), INVALID_ARGUMENT, "2 arguments");
  FAILS(halvik_function_call(add, NULL, values, 2, NULL, 0), INVALID_ARGUMENT, "result_count");
  values[1] = halvik_tensor_value(tensor_of(FOUR, 1, X));
  FAILS(halvik_function_call(add, NULL, values, 2, &result, 1), INVALID_ARGUMENT, "argument 1");
  CHECK(result.kind == HALVIK_VALUE_NULL && result.of.tensor == NULL);

  values[0].kind = values[1].kind = HALVIK_VALUE_I32;
  values[0].of.i32 = -42;
  values[1].of.i32 = 0;
  CHECK(halvik_function_call(divide, NULL, values, 2, &result, 1) != HALVIK_OK);
  values[1].of.i32 = 6;
  OK(halvik_function_call(divide, NULL, values, 2, values, 1));
  CHECK(values[0].kind == HALVIK_VALUE_I32 && values[0].of.i32 == -7);
}

static void calls_are_queued_and_stopped(void) {
  halvik_function_t *later = function_of(ASYNC_ADD, NULL), *add = function_of(ADD, NULL);
  halvik_semaphore_t *clock = new_semaphore();
  halvik_value_t values[2], pending, result;
  SIZED(halvik_call_options_t, options);
  values[0] = values[1] = halvik_tensor_value(tensor_of(TWO_BY_TWO, 2, X));
  options.sync = step(clock, 1);
  FAILS(halvik_function_call(add, &options, values, 2, &result, 1), INVALID_ARGUMENT, "async-external");
  KEEP(halvik_function_call(later, &options, values, 2, &pending, 1), pending.of.tensor);

  values[1] = pending;
  options.sync = NULL;
  options.timeout_ns = 1000000;
  FAILS(halvik_function_call(add, &options, values, 2, &result, 1), DEADLINE_EXCEEDED, "deadline");
  options.timeout_ns = 0;
  KEEP(halvik_canceller_create(&options.canceller), options.canceller);
  OK(halvik_canceller_cancel(options.canceller));
  FAILS(halvik_function_call(add, &options, values, 2, &result, 1), CANCELLED, "cancelled");
  OK(halvik_semaphore_signal(clock, 1));
  CHECK(holds(pending.of.tensor, TWICE_X));
}

static void parameters_come_from_memory_and_files(void) {
  static char bytes[1 << 16];
  const float expected[] = {3, 8, 15, 24};
  const char *name;
  size_t count;
  halvik_module_t *module;
  halvik_context_t *context;
  halvik_function_t *function;
  halvik_parameters_t *saved;
  halvik_scope_t scope = {"model", NULL};
  halvik_context_desc_t desc = {sizeof desc, &device, 1, &module, 1, &scope, 1};
  halvik_value_t value = halvik_tensor_value(tensor_of(FOUR, 1, X));

  FILE *file = fopen(paths[WEIGHTS], "rb");
  size_t size = fread(bytes, 1, sizeof bytes, file);
  fclose(file);
  CHECK(halvik_module_from_memory(bytes, size / 2, &module) != HALVIK_OK);
  KEEP(halvik_module_from_memory(bytes, size, &module), module);
  memset(bytes, 0, size);
  OK(halvik_module_function_count(module, &count));
  OK(halvik_module_function_name(module, 0, &name));
  CHECK(count == 1 && !strcmp(name, "main"));

  KEEP(halvik_parameters_create(&saved), saved);
  OK(halvik_parameters_add(saved, "scale", X, sizeof X));
  OK(halvik_parameters_save(saved, paths[SCRATCH]));
  KEEP(halvik_parameters_create(&scope.parameters), scope.parameters);
  OK(halvik_parameters_load(scope.parameters, paths[SCRATCH], "preload"));
  FAILS(halvik_context_create_with(&desc, &context), NOT_FOUND, "\"bias\"");
  OK(halvik_parameters_add(scope.parameters, "bias", TWICE_X, sizeof TWICE_X));
  KEEP(halvik_context_create_with(&desc, &context), context);
  KEEP(halvik_context_function(context, name, &function), function);
  KEEP(halvik_function_call(function, NULL, &value, 1, &value, 1), value.of.tensor);
  CHECK(holds(value.of.tensor, expected));
}

static void an_untrusted_module_runs_only_where_it_is_checked(void) {
  halvik_module_t *mapped, *untrusted;
  halvik_context_t *context;
  KEEP(halvik_module_map(paths[ADD], &mapped), mapped);
  KEEP(halvik_module_untrusted(mapped, &untrusted), untrusted);
  KEEP(halvik_context_create(device, mapped, &context), context);
  if (is_cpu) {
    KEEP(halvik_context_create(device, untrusted, &context), context);
  } else {
    FAILS(halvik_context_create(device, untrusted, &context), PERMISSION_DENIED, "untrusted");
  }
}

static void kernels_run_on_tensors_and_buffers(void) {
  const char *wgsl =
      "override scale: f32 = 1;\n"
      "var<immediate> offset: u32;\n"
      "@group(0) @binding(0) var<storage, read_write> x: array<f32>;\n"
      "@compute @workgroup_size(4) fn affine(@builtin(local_invocation_index) i: u32) {\n"
      "  x[i] = scale * x[i] + f32(offset);\n"
      "}";
  const uint32_t one[] = {1, 1, 1}, offset = 10;
  const float twice[] = {34, 38, 42, 46};
  const halvik_override_t scale = {"scale", "2"};
  halvik_kernel_options_t options = {sizeof options, "affine", "my.wgsl", &scale, 1};
  halvik_tensor_t *x = tensor_of(FOUR, 1, X);
  halvik_semaphore_t *clock = new_semaphore();
  halvik_kernel_t *kernel;
  halvik_buffer_t *buffer;
  SIZED(halvik_kernel_info_t, info);
  FAILS(halvik_kernel_create(device, "fn (", &options, &kernel), INVALID_ARGUMENT, "my.wgsl:1");
  KEEP(halvik_kernel_create(device, wgsl, &options, &kernel), kernel);
  OK(halvik_kernel_info(kernel, &info));
  CHECK(info.binding_count == 1 && info.constant_count == 1 && info.workgroup_size[0] == 4);
  OK(halvik_kernel_dispatch(kernel, one, &offset, 1, &x, 1));
  KEEP(halvik_tensor_buffer(x, &buffer), buffer);
  OK(halvik_queue_dispatch(device, step(clock, 0), kernel, one, &offset, 1, &buffer, 1));
  OK(halvik_semaphore_wait(clock, 1, HALVIK_FOREVER));
  CHECK(holds(x, twice));
}

/* As DLPack 1.x lays it out. */
struct DLManagedTensorVersioned {
  uint32_t major, minor;
  void *context;
  void (*deleter)(struct DLManagedTensorVersioned *);
  uint64_t flags;
  void *data;
  int32_t device_type, device_id, ndim;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
};

static void count_deletion(struct DLManagedTensorVersioned *it) { count_release(it->context); }

static void tensors_cross_through_dlpack(void) {
  char storage[128];
  const float transposed[] = {1, 3, 2, 4}, zeros[] = {0, 0, 0, 0};
  int64_t shape[] = {2, 2}, strides[] = {1, 2};
  int deletions = 0;
  struct DLManagedTensorVersioned *out, in = {
      1, 0, &deletions, count_deletion, 0, aligned(storage), 1, 0, 2, 2, 32, 1, shape, strides, 0};
  halvik_tensor_t *tensor, *moved;
  halvik_device_t *cpu;
  memcpy(in.data, X, sizeof X);
  FAILS(halvik_tensor_from_dlpack(device, &in, HALVIK_COPY_NEVER, &tensor), FAILED_PRECONDITION, "copy");
  FAILS(halvik_tensor_from_dlpack(device, &in, HALVIK_COPY_ALWAYS, NULL), INVALID_ARGUMENT, "out");
  KEEP(halvik_tensor_from_dlpack(device, &in, HALVIK_COPY_IF_NEEDED, &tensor), tensor);
  CHECK(holds(tensor, transposed) && deletions == 3);

  in.strides = NULL;
  OK(halvik_tensor_from_dlpack(device, &in, HALVIK_COPY_IF_NEEDED, &tensor));
  OK(halvik_tensor_to_dlpack(tensor, HALVIK_COPY_IF_NEEDED, &out));
  OK(halvik_release(tensor));
  CHECK(out->major == 1 && out->ndim == 2 && out->code == 2 && !memcmp(out->data, X, sizeof X));
  CHECK((out->data == in.data) == is_cpu && deletions == (is_cpu ? 3 : 4));
  out->deleter(out);
  CHECK(deletions == 4);

  KEEP(halvik_device_open(registry, "local-sync", &cpu), cpu);
  KEEP(halvik_tensor_zeros(cpu, HALVIK_ELEMENT_F32, FOUR, 1, &tensor), tensor);
  KEEP(halvik_tensor_to_device(tensor, device, &moved), moved);
  CHECK(holds(moved, zeros));
  FAILS(halvik_tensor_zeros(cpu, 1, FOUR, 1, &tensor), INVALID_ARGUMENT, "HALVIK_ELEMENT");
}

int main(int argc, char **argv) {
  static void (*const TESTS[])(void) = {
      drivers_are_listed,
      structs_can_be_shorter_or_longer,
      a_released_handle_is_an_error,
      queued_work_waits_for_its_semaphores,
      failures_reach_waiters,
      host_memory_is_shared,
      functions_are_described_and_called,
      calls_are_queued_and_stopped,
      parameters_come_from_memory_and_files,
      an_untrusted_module_runs_only_where_it_is_checked,
      kernels_run_on_tensors_and_buffers,
      tensors_cross_through_dlpack,
  };
  CHECK(argc == 7 && !*halvik_last_error());
  paths = argv + 2;
  is_cpu = !strncmp(argv[1], "local", 5);
  OK(halvik_registry_create(&registry));
  OK(halvik_device_open(registry, argv[1], &device));
  for (size_t test = 0; test < sizeof TESTS / sizeof *TESTS; test++) {
    held_count = 0;
    TESTS[test]();
    for (size_t i = 0; i < held_count; i++) OK(halvik_release(held[i]));
    CHECK(halvik_handle_count() == 2);
  }
  OK(halvik_release(registry));
  OK(halvik_release(device));
  printf("%s passed\n", halvik_version());
  return 0;
}
