// What `hipsan doctor` builds and runs. It uses HIP's headers, the device libraries and the checks.
#include <hip/hip_runtime.h>

#include <cstdio>

__global__ void trial(float* numbers, float angle) {
  numbers[threadIdx.x] = __shfl_xor(cosf(angle) + threadIdx.x, 1);
}

int main() {
  float *numbers, first = 0;
  hipError_t error = hipMalloc(&numbers, 3 * sizeof(float));
  if (error == hipSuccess) {
    trial<<<1, 4>>>(numbers, 0);  // One thread too many.
    error = hipGetLastError();
  }
  if (error == hipSuccess) error = hipMemcpy(&first, numbers, sizeof first, hipMemcpyDeviceToHost);
  if (error != hipSuccess) std::fprintf(stderr, "error: %s\n", hipGetErrorString(error));
  else if (first != 2) std::fprintf(stderr, "error: the kernel computed %g instead of 2\n", first);
  return first != 2;
}
