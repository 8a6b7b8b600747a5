// abort() in the default branch of a switch, two calls down.
// targets: amd
// expect: trap callers=inner,outer thread=3,0,0
#include "../../support.h"

__device__ __noinline__ int apply(int operation, int value) {
  switch (operation) {
    case 0: return value + 1;
    case 1: return value * 2;
    case 2: return -value;
    default: abort();  // <- here
  }
  return 0;
}

__device__ int applyToSquare(int operation, int value) {
  return apply(operation, value * value) + 1;  // <- inner
}

__global__ void interpret(int value, int* out) {
  out[threadIdx.x] = applyToSquare(threadIdx.x, value);  // <- outer
}

int main() {
  int* out;
  CHECK(hipMalloc(&out, 4 * sizeof(int)));
  interpret<<<1, 4>>>(6, out);
  (void)hipDeviceSynchronize();
}
