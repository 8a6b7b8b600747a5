// With relocatable device code, the array and the function that overruns another are in a second file.
// build: -fgpu-rdc auxiliary/levels.hip
// expect: global-buffer-overflow at=extern access=read name=levels object-size=28 offset=28 thread=7,0,0
// expect: shared-buffer-overflow at=call access=write name=row object-size=32 offset=32 thread=8,0,0
#include "../../support.h"

extern __device__ int levels[];
__device__ void clearCell(int* cells, int index);

__global__ void readLevels(int* out) {
  out[threadIdx.x] = levels[threadIdx.x];  // <- extern
}

__global__ void clearRow(int* out) {
  __shared__ int row[8];
  clearCell(row, threadIdx.x);  // <- call
  __syncthreads();
  out[threadIdx.x] = row[threadIdx.x % 8];
}

int main() {
  DeviceArray<int> out(9);
  readLevels<<<1, 8>>>(out);
  clearRow<<<1, 9>>>(out);
  waitForKernels();
}
