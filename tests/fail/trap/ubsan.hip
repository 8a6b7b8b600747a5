// UBSan's trap mode gives llvm.ubsantrap. The flags bypass clang's driver, which keeps them from GPU code.
// build: -Xclang -fsanitize=signed-integer-overflow -Xclang -fsanitize-trap=signed-integer-overflow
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
