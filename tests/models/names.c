// `names MODULE INPUT OUTPUT` prints the positions of an input and an output.
#include <halvik.h>
#include <stdio.h>

int main(int argc, char **argv) {
  halvik_registry_t *registry;
  halvik_module_t *module;
  halvik_device_t *device;
  halvik_context_t *context;
  halvik_function_t *function;
  size_t input, output;
  if (argc != 4 || halvik_registry_create(&registry) || halvik_module_open(argv[1], &module) ||
      halvik_device_open_for_module(registry, module, &device) ||
      halvik_context_create(device, module, &context) ||
      halvik_context_function(context, NULL, &function) ||
      halvik_function_input_index(function, argv[2], &input) ||
      halvik_function_output_index(function, argv[3], &output)) {
    puts(halvik_last_error());
  } else {
    printf("%zu %zu\n", input, output);
  }
  return 0;
}
