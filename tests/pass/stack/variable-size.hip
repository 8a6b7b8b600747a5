// Locals of variable size, in the default stack: with a callee above them, nested, and made anew in a loop.
// targets: amd
#include "../../support.h"

__device__ __noinline__ int total(const int* values, int count) {
  volatile int copy[4] = {};
  for (int i = 0; i < count; ++i) copy[i % 4] = copy[i % 4] + values[i];
  return copy[0] + copy[1] + copy[2] + copy[3];
}

__global__ void single(int count, int* out) {
  int* values = static_cast<int*>(__builtin_alloca(count * sizeof(int)));
  for (int i = 0; i < count; ++i) values[i] = i;
  *out = total(values, count);
}

__global__ void nested(int count, int* out) {
  int fixed[3] = {1, 2, 3}, sum = 0;
  for (int round = 1; round <= count; ++round) {
    int outer[round];
    for (int i = 0; i < round; ++i) outer[i] = 10;
    for (int turn = 1; turn <= 2; ++turn) {
      int inner[round * turn];
      for (int i = 0; i < round * turn; ++i) inner[i] = 100;
      sum += total(inner, round * turn);
    }
    sum += total(outer, round) + total(fixed, 3);
  }
  *out = sum;
}

int main() {
  DeviceArray<int> out(1);
  for (int count : {1, 8, 9, 200}) {
    single<<<1, 1>>>(count, out);
    EXPECT(out.read()[0] == count * (count - 1) / 2);
  }
  nested<<<1, 1>>>(4, out);
  EXPECT(out.read()[0] == 10 * 310 + 4 * 6);
  puts("ok");
}
