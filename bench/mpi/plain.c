// `plain ELEMENTS CALLS` prints the seconds that rank 0 takes for each all-reduce of that many floats.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { WARM_UP = 5 };

int main(int argc, char **argv) {
  int rank, count;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &count);
  const int elements = atoi(argv[1]), calls = atoi(argv[2]);
  float *data = malloc(elements * sizeof *data), *sums = malloc(elements * sizeof *sums);
  for (int at = 0; at < elements; at++) data[at] = (float)(at % 1000 + rank);

  double *times = malloc((WARM_UP + calls) * sizeof *times);
  for (int call = 0; call < WARM_UP + calls; call++) {
    const double start = MPI_Wtime();
    MPI_Allreduce(data, sums, elements, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    times[call] = MPI_Wtime() - start;
  }
  for (int call = 0; rank == 0 && call < calls; call++) printf("%.9f\n", times[WARM_UP + call]);
  for (int at = 0; at < elements; at++) {
    if (sums[at] != (float)(at % 1000 * count + count * (count - 1) / 2)) MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return MPI_Finalize();
}
