// Traps and assertions that no thread reaches are silent, also behind calls that differ from lane to lane.
#include <cassert>

#include "../../support.h"

__device__ int halve(int value) {
  assert(value % 2 == 0);
  return value / 2;
}

__device__ int tripleAndOne(int value) {
  if (value % 2 == 0) __builtin_trap();
  return 3 * value + 1;
}

__device__ int (*steps[2])(int) = {halve, tripleAndOne};

__global__ void step(int* values, int count) {
  int i = threadIdx.x;
  assert(i < count);
  values[i] = steps[values[i] % 2](values[i]);
}

int main() {
  DeviceArray<int> values(sequence(80));
  step<<<1, 80>>>(values, 80);
  std::vector<int> got = values.read();
  for (int i = 0; i < 80; ++i) EXPECT(got[i] == (i % 2 ? 3 * i + 1 : i / 2));
  puts("ok");
}
