// Kernels write to constant memory: directly, in a helper that also serves other memory, and with an atomic.
// expect: wild-access at=direct access=write name=weights object-size=16 offset=8 message=constant
// expect: wild-access at=helper callers=call access=write name=weights offset=4 count=1
// expect: wild-access at=atomic access=atomic name=launches object-size=4 offset=0
// stdout: the weights are intact
// amd-variant: --offload-arch=amdgcnspirv
#include "../../support.h"

__constant__ int weights[4] = {1, 2, 3, 4};
__constant__ int launches;

__device__ __noinline__ void reset(int* values, int index) {
  values[index] = 0;  // <- helper
}

__global__ void train(int index, int* out) {
  weights[2] = 9;  // <- direct
  reset(out, index);
  reset(weights, index);    // <- call
  atomicAdd(&launches, 1);  // <- atomic
}

__global__ void copyOut(int* out) { out[threadIdx.x] = weights[threadIdx.x]; }

int main() {
  DeviceArray<int> out(4);
  train<<<1, 1>>>(1, out);
  copyOut<<<1, 4>>>(out);
  if (out.read() == std::vector<int>({1, 2, 3, 4})) puts("the weights are intact");
}
