// Dynamic shared memory is as large as each launch says, whatever static arrays the kernel has besides.
// amd-variant: -fhipsan-lds=heap
// expect: shared-buffer-overflow access=write space=shared object-size=188 offset=188 thread=47,0,0 launched=short
// amd-variant: --offload-arch=amdgcnspirv
#include "../../support.h"

__global__ void rotate(int* data) {
  __shared__ int step[3];
  extern __shared__ int ring[];
  int i = threadIdx.x;
  if (i < 3) step[i] = i;
  ring[i] = i;  // <- here
  __syncthreads();
  data[i] = ring[(i + step[i % 3]) % 40];
}

int main() {
  DeviceArray<int> data(48);
  rotate<<<1, 48, 48 * sizeof(int)>>>(data);
  waitForKernels();
  rotate<<<1, 48, 47 * sizeof(int)>>>(data);  // <- short
  waitForKernels();
}
