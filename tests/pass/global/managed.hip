// Host and device see the same __managed__ variables, initialisers included.
// targets: amd
// amd-variant: --offload-arch=amdgcnspirv
#include "../../support.h"

__managed__ int prices[5] = {1, 2, 3, 4, 5};
__managed__ int factor;

__global__ void inflate() { prices[threadIdx.x] *= factor; }

int main() {
  DeviceArray<int> startsTheRuntime(1);
  factor = 3;
  inflate<<<1, 5>>>();
  waitForKernels();
  for (int i = 0; i < 5; ++i) EXPECT(prices[i] == 3 * (i + 1));
  puts("ok");
}
