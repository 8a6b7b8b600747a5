// A search runs off its array. Skipped loads give zero, so the run must be ended for it.
// targets: emulator
// build: -fno-hipsan -g
// expect: heap-buffer-overflow access=read object-size=64 offset=64
#include "../../support.h"

__global__ void find(int* keys) {
  int at = threadIdx.x;
  while (keys[at] != 7) ++at;  // <- here
  keys[0] = at;
}

int main() {
  DeviceArray<int> keys(16);
  find<<<1, 1>>>(keys);
  waitForKernels();
}
