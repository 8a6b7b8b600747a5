// A sum of 64 bits is out of bounds, though its low half is not. Sums that fit the array pass.
// expect: global-buffer-overflow at=above access=write name=table offset=17179869196
// expect: global-buffer-overflow at=below access=write name=table offset=-17179869172
// expect: global-buffer-overflow at=top access=write name=table offset=8589934608
// stdout: the table is intact
#include <climits>

#include "../../support.h"

__device__ int table[8];

__global__ void above(unsigned i, int value) {
  table[i + 4l] = value;  // <- above
}

__global__ void below(int i, int value) {
  table[i + (INT_MIN + 3l)] = value;  // <- below
}

__global__ void top(int i, int value) {
  table[i + 5l] = value;  // <- top
}

int main() {
  above<<<1, 1>>>(0, 4);
  top<<<1, 1>>>(-4, 1);
  below<<<1, 1>>>(INT_MAX, 2);
  above<<<1, 1>>>(UINT_MAX, -1);
  below<<<1, 1>>>(INT_MIN, -1);
  top<<<1, 1>>>(INT_MAX, -1);
  int held[8];
  CHECK(hipMemcpyFromSymbol(held, HIP_SYMBOL(table), sizeof held));
  for (int i = 0; i < 8; ++i) EXPECT(held[i] == (i == 1 || i == 2 || i == 4 ? i : 0));
  puts("the table is intact");
}
