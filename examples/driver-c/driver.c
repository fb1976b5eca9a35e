/* A whole Halvik driver in C, using only the header. Its device is plain host memory, and it runs
 * each submission before `submit` returns. It loads no executables.
 *
 *   cc -shared -fPIC -I driver-api/include examples/driver-c/driver.c -o libexample_c.so
 *   halvik conformance --plugin=libexample_c.so --device=example-c
 */

#include <stdlib.h>
#include <string.h>

#include "halvik_driver.h"

typedef struct {
  const HalvikHost *host;
  void *owner;
} Device;

/* Each host that loads the plugin gets tables of its own, which are never freed. */
typedef struct {
  const HalvikHost *host;
  HalvikDriver driver;
  const HalvikDriver *drivers[1];
  HalvikPlugin plugin;
} Tables;

static const HalvikDeviceInfo INFO = {
    .size = sizeof(HalvikDeviceInfo),
    .kind = HALVIK_DEVICE_OTHER,
    .name = HALVIK_TEXT("Example device in C"),
    .features = HALVIK_FEATURE_HOST_MEMORY,
    .max_buffer_size = 1u << 30,
};

static HalvikError *fail(const HalvikHost *host, uint32_t code, const char *message) {
  return host->make_error(code, (HalvikBytes){message, strlen(message)});
}

static HalvikError *list_devices(void *context, void *list,
                                 void (*add)(void *, const HalvikDeviceListing *)) {
  (void)context;
  add(list, &(HalvikDeviceListing){sizeof(HalvikDeviceListing), INFO.kind, INFO.name});
  return NULL;
}

static HalvikError *open_device(void *context, const HalvikOpenRequest *request, void **opened,
                                const HalvikDeviceInfo **info) {
  const HalvikHost *host = ((Tables *)context)->host;
  if (request->ordinal != 0) return fail(host, HALVIK_CODE_NOT_FOUND, "there is only device 0");
  if (request->option_count != 0) {
    return fail(host, HALVIK_CODE_INVALID_ARGUMENT, "the driver takes no options");
  }
  Device *device = malloc(sizeof *device);
  if (!device) return fail(host, HALVIK_CODE_RESOURCE_EXHAUSTED, "out of memory");
  *device = (Device){host, request->owner};
  *opened = device;
  *info = &INFO;
  return NULL;
}

/* A buffer's handle is what calloc gave, and its bytes begin at the next multiple of 64. */
static unsigned char *bytes_of(void *buffer) {
  return (unsigned char *)buffer + (-(uintptr_t)buffer & 63);
}

static HalvikError *allocate(void *device, uint64_t size, void **buffer, void **address) {
  *buffer = calloc(1, size + 63);
  if (!*buffer) {
    return fail(((Device *)device)->host, HALVIK_CODE_RESOURCE_EXHAUSTED, "out of memory");
  }
  *address = bytes_of(*buffer);
  return NULL;
}

static void free_buffer(void *device, void *buffer) {
  (void)device;
  free(buffer);
}

static unsigned char *start_of(const HalvikRange *range) {
  return bytes_of(range->buffer) + range->offset;
}

/* The host has checked every range, and commands that run in order need no barrier. */
static void submit(void *opened, const HalvikSubmission *submission) {
  for (uint32_t index = 0; index < submission->command_count; index++) {
    const HalvikCommand *command = halvik_command(submission, index);
    const HalvikRange *ranges = submission->ranges + command->first_range;
    switch (command->kind) {
      case HALVIK_COMMAND_FILL:
        for (uint64_t at = 0; at < ranges[0].length; at += command->data_size) {
          memcpy(start_of(&ranges[0]) + at, command->data, command->data_size);
        }
        break;
      case HALVIK_COMMAND_UPLOAD:
        memcpy(start_of(&ranges[0]), command->data, command->data_size);
        break;
      case HALVIK_COMMAND_DOWNLOAD:
        memcpy(command->data, start_of(&ranges[0]), command->data_size);
        break;
      case HALVIK_COMMAND_COPY:
        memcpy(start_of(&ranges[1]), start_of(&ranges[0]), ranges[0].length);
        break;
    }
  }
  Device *device = opened;
  device->host->complete(device->owner, submission->ticket, NULL);
}

const HalvikPlugin *halvik_plugin_v1(const HalvikHost *host) {
  Tables *tables = malloc(sizeof *tables);
  if (!tables) return NULL;
  tables->host = host;
  tables->driver = (HalvikDriver){
      .size = sizeof(HalvikDriver),
      .name = HALVIK_TEXT("example-c"),
      .description = HALVIK_TEXT("An example driver in C"),
      .context = tables,
      .list_devices = list_devices,
      .open_device = open_device,
      .close_device = free,
      .allocate = allocate,
      .free_buffer = free_buffer,
      .submit = submit,
  };
  tables->drivers[0] = &tables->driver;
  tables->plugin = (HalvikPlugin){sizeof(HalvikPlugin), 1, tables->drivers};
  return &tables->plugin;
}
