#include "../../support.h"

__device__ int table[3];

__global__ void mark(int* values, int index) {
  table[index] = 1;
  values[index] = 1;
}

extern "C" void work() {
  DeviceArray<int> values(2);
  mark<<<1, 1>>>(values, 3);
  waitForKernels();
}
