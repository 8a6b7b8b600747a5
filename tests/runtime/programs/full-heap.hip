// A kernel calls malloc, though the program has left only what HIP's own heap starts with.
#include "scenario.h"

__global__ void allocate(int** blocks, int* failures) {
  int* block = blocks[blockIdx.x * blockDim.x + threadIdx.x] = new int;
  if (!block) atomicAdd(failures, 1);
}

__global__ void release(int** blocks) { delete blocks[blockIdx.x * blockDim.x + threadIdx.x]; }

int main() {
  int **blocks, *failures;
  void* room;
  CHECK(hipMalloc(&blocks, 10'000 * sizeof(int*)));
  CHECK(hipMallocManaged(&failures, sizeof(int)));
  *failures = 0;
  CHECK(hipMalloc(&room, 12 << 20));
  for (size_t bytes = 1 << 30; bytes >= 4096; bytes /= 8)
    for (void* block; hipMalloc(&block, bytes) == hipSuccess;) continue;
  (void)hipGetLastError();
  CHECK(hipFree(room));
  allocate<<<100, 100>>>(blocks, failures);
  release<<<100, 100>>>(blocks);
  waitForKernels();
  EXPECT(*failures == 0);
  puts("ok");
}
