// Each part of the shared memory fits in 64 KiB, and the two together do not.
// targets: amd
// not-on: gfx950
// expect: launch-failure kernel=stage message=72768
#include "../../support.h"

__global__ void stage(int* out) {
  __shared__ int fixed[8192];
  extern __shared__ int rest[];
  fixed[threadIdx.x] = rest[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = fixed[1 - threadIdx.x] + rest[1 - threadIdx.x];
}

int main() {
  DeviceArray<int> out(2);
  stage<<<1, 2, 8>>>(out);
  stage<<<1, 2, 40000>>>(out);  // <- here
  CHECK(hipDeviceSynchronize());
}
