// What lies just before each block is not the program's: it has never used the first, and has freed the second.
// targets: nvidia
// build: -lcuda
// expect: heap-buffer-overflow access=read object-size=512 offset=-4 at=first allocated=allocation
// expect: heap-buffer-overflow access=write object-size=512 offset=-4 at=second allocated=allocation
#include <cuda.h>

#include "../../support.h"

constexpr int kBytes = 512;

__global__ void read(const int* values, int at, int* out) {
  *out = values[at];  // <- first
}

__global__ void write(int* values, int at) {
  values[at] = 1;  // <- second
}

int* allocateBehind(CUdeviceptr& unseen) {
  EXPECT(cuMemAlloc(&unseen, kBytes) == CUDA_SUCCESS);
  int* block;
  CHECK(hipMalloc(&block, kBytes));  // <- allocation
  return block;
}

int main() {
  DeviceArray<int> out(1);
  CUdeviceptr unused, freed;
  int* first = allocateBehind(unused);
  int* second = allocateBehind(freed);
  read<<<1, 1>>>(first, -1, out);

  write<<<1, 1>>>(reinterpret_cast<int*>(freed), 0);
  waitForKernels();
  EXPECT(cuMemFree(freed) == CUDA_SUCCESS);
  write<<<1, 1>>>(second, -1);
  waitForKernels();
  for (int* block : {first, second}) CHECK(hipFree(block));
}
