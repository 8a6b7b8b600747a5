#include <hip/hip_runtime.h>

extern __device__ int table[4];
__device__ void store(int* numbers, int index);

__global__ void call(int* numbers, int index) {
  store(numbers, index);
  store(table, index);
}

extern "C" int ramp(int length) {
  int* numbers;
  if (hipMalloc(&numbers, 4 * sizeof(int)) != hipSuccess) return -1;
  call<<<1, 1>>>(numbers, length);
  return hipDeviceSynchronize() == hipSuccess ? length : -1;
}
