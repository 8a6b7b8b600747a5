// Memory that has left a small quarantine comes back with new bounds.
// run: --quarantine 16K --redzone 16
#include "../../support.h"

__global__ void number(int* values, int count) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) values[i] = i;
}

int main() {
  DeviceArray<int> survivor(33);
  for (int round = 0; round < 60; ++round) {
    int count = 1 + round * 677 % 3000;
    DeviceArray<int> values(count);
    number<<<1, 64>>>(values, count);
    EXPECT(values.read() == sequence(count));
  }
  number<<<1, 64>>>(survivor, 33);
  EXPECT(survivor.read() == sequence(33));
  puts("ok");
}
