// Every rank overflows in `everywhere`, and the odd ones in `odd` too.
#include <hip/hip_runtime.h>
#include <mpi.h>

__global__ void everywhere(int* numbers) { numbers[threadIdx.x] = 1; }
__global__ void odd(int* numbers) { numbers[-1] = 2; }

int main(int count, char** arguments) {
  int rank, *numbers;
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (hipMalloc(&numbers, 30 * sizeof(int)) != hipSuccess) return 3;
  everywhere<<<1, 32>>>(numbers);
  if (rank % 2) odd<<<1, 1>>>(numbers);
  (void)hipDeviceSynchronize();
  MPI_Finalize();
}
