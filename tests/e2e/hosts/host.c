// `host MODULE DEVICE LENGTH [SCOPE=]FILE...` prints what `main` makes of LENGTH ones.
#include <halvik.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(halvik_status_t status) {
  if (status == HALVIK_OK) return;
  fprintf(stderr, "error: %s\n", halvik_last_error());
  exit(1);
}

int main(int argc, char **argv) {
  halvik_registry_t *registry;
  halvik_module_t *module;
  halvik_device_t *device;
  halvik_scope_t scopes[8];
  size_t count = 0;
  check(halvik_registry_create(&registry));
  check(halvik_module_open(argv[1], &module));
  check(*argv[2] ? halvik_device_open(registry, argv[2], &device)
                 : halvik_device_open_for_module(registry, module, &device));
  for (int i = 4; i < argc; i++, count++) {
    char *equals = strchr(argv[i], '=');
    if (equals) *equals = 0;
    scopes[count].name = equals ? argv[i] : NULL;
    check(halvik_parameters_create(&scopes[count].parameters));
    check(halvik_parameters_load(scopes[count].parameters, equals ? equals + 1 : argv[i], NULL));
  }

  halvik_context_desc_t desc = {sizeof desc, &device, 1, &module, 1, scopes, count};
  halvik_context_t *context;
  halvik_function_t *function;
  check(halvik_context_create_with(&desc, &context));
  check(halvik_context_function(context, "main", &function));

  const uint64_t length = (uint64_t)atoi(argv[3]);
  float ones[] = {1, 1, 1, 1, 1}, sum[5];
  halvik_tensor_t *input;
  check(halvik_tensor_create(device, HALVIK_ELEMENT_F32, &length, 1, ones, 4 * length, &input));
  halvik_value_t argument = halvik_tensor_value(input), results[2];
  check(halvik_function_call(function, NULL, &argument, 1, results, 2));
  check(halvik_tensor_read(results[0].of.tensor, sum, sizeof sum));
  for (int i = 0; i < 5; i++) printf("%g ", sum[i]);
  return 0;
}
