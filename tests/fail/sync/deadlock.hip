// Each block waits for the other's flag before it sets its own. This needs no option.
// targets: amd
// expect: deadlock message=never
#include "../../support.h"

__global__ void afterYou(volatile int* flags) {
  while (flags[1 - blockIdx.x] == 0) {}  // <- here
  flags[blockIdx.x] = 1;
}

int main() {
  DeviceArray<int> flags(2);
  afterYou<<<2, 1>>>(flags);
  waitForKernels();
}
