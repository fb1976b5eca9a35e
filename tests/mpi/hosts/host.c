// `host MODULE` prints its rank, the count, and the sum over all ranks of their numbers from 1.
// With OWN_MPI it initialises and finalises MPI itself.
#include <halvik.h>
#include <stdio.h>
#include <stdlib.h>
#ifdef OWN_MPI
#include <mpi.h>
#endif

static void check(halvik_status_t status) {
  if (status == HALVIK_OK) return;
  fprintf(stderr, "error: %s\n", halvik_last_error());
  exit(1);
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
#ifdef OWN_MPI
  int level;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
#endif
  uint32_t rank, count;
  halvik_registry_t *registry;
  halvik_module_t *module;
  halvik_device_t *device;
  halvik_context_t *context;
  halvik_function_t *function;
  check(halvik_mpi_world(&rank, &count));
  check(halvik_registry_create(&registry));
  check(halvik_module_open(argv[1], &module));
  check(halvik_device_open(registry, "local-sync", &device));
  check(halvik_context_create(device, module, &context));
  check(halvik_context_function(context, "main", &function));

  const uint64_t length = 2;
  float own[] = {rank + 1.0f, rank + 1.0f}, sum[2];
  halvik_tensor_t *input;
  check(halvik_tensor_create(device, HALVIK_ELEMENT_F32, &length, 1, own, sizeof own, &input));
  halvik_value_t argument = halvik_tensor_value(input), result;
  check(halvik_function_call(function, NULL, &argument, 1, &result, 1));
  check(halvik_tensor_read(result.of.tensor, sum, sizeof sum));
  printf("%u %u %g\n", rank, count, sum[1]);
#ifdef OWN_MPI
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
#endif
  return 0;
}
