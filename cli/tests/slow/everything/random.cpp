// There are states for one thread less than is launched.
#include <hip/hip_runtime.h>
#include <hipblas/hipblas.h>
#include <hiprand/hiprand_kernel.h>

__global__ void seed(hiprandState* states, int threads) {
  if (threadIdx.x < threads) hiprand_init(1234, threadIdx.x, 0, &states[threadIdx.x]);
}

int main() {
  hipblasHandle_t handle;
  hiprandState* states;
  if (hipblasCreate(&handle) || hipMalloc(&states, 3 * sizeof *states)) return 3;
  seed<<<1, 64>>>(states, 4);
  return hipDeviceSynchronize();
}
