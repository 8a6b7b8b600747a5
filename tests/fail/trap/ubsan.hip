// UBSan's trap mode gives llvm.ubsantrap.
// build: -fsanitize=signed-integer-overflow -fsanitize-trap=signed-integer-overflow
// expect: trap thread=9,0,0
#include <climits>

#include "../../support.h"

__global__ void advance(int start, int* out) {
  int lane = threadIdx.x;
  out[lane] = start + lane;  // <- here
}

int main() {
  int* out;
  CHECK(hipMalloc(&out, 10 * sizeof(int)));
  advance<<<1, 10>>>(INT_MAX - 8, out);
  (void)hipDeviceSynchronize();
}
