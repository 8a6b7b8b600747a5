// The length of a memset in a kernel is negative.
// expect: heap-buffer-overflow access=write object-size=64
#include "../../support.h"

__global__ void clearTail(int* values, int count, int used) {
  memset(values + used, 0, (count - used) * sizeof(int));  // <- here
}

int main() {
  DeviceArray<int> values(16);
  clearTail<<<1, 1>>>(values, 7, 8);
  waitForKernels();
}
