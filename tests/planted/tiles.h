// Runs the kernels that tiles.rs and phases.rs generate.
#pragma once

#include "../support.h"

__device__ inline void fill(int* shared, int count) {
  for (int i = threadIdx.y * blockDim.x + threadIdx.x; i < count; i += blockDim.x * blockDim.y) shared[i] = 1;
  __syncthreads();
}

inline void printTotal(void (*kernel)(int*), dim3 threads) {
  DeviceArray<int> total(1);
  kernel<<<1, threads>>>(total);
  printf("%d\n", total.read()[0]);
}
