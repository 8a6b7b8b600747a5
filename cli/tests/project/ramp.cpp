#include "ramp.h"

#include <hip/hip_runtime.h>

__global__ void fill(int* numbers) { numbers[threadIdx.x] = threadIdx.x; }

int ramp(int length) {
  int *numbers, last = -1;
  if (hipMalloc(&numbers, length * sizeof(int)) != hipSuccess) return -1;
  fill<<<1, 64>>>(numbers);
  (void)hipMemcpy(&last, numbers + length - 1, sizeof(int), hipMemcpyDeviceToHost);
  (void)hipFree(numbers);
  return last;
}
