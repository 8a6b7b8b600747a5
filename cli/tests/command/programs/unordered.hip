// One bug for each of the emulator's checks, and a last-block reduction that has none.
#include <hip/hip_runtime.h>

__global__ void racy(int* out) { *out = blockIdx.x; }

__global__ void unwritten(int* values) { values[threadIdx.x] += 1; }

__global__ void oneBarrierMore() {
  if (threadIdx.x % 2) __syncthreads();
  __syncthreads();
}

__device__ unsigned arrivals;

__global__ void correct(int* parts) {
  parts[blockIdx.x] = 1;
  __threadfence();
  if (atomicAdd(&arrivals, 1) == 1) parts[0] += parts[1];
}

int main() {
  int* values;
  if (hipMalloc(&values, 4 * sizeof(int))) return 3;
  racy<<<3, 1>>>(values);
  unwritten<<<1, 4>>>(values);
  oneBarrierMore<<<1, 2>>>();
  correct<<<2, 1>>>(values);
  return hipDeviceSynchronize();
}
