// Copies and frees that HIP alone would accept, because red zones and the quarantine hide them.
// A block is also freed before any kernel has been loaded, and used by the first.
// expect: heap-buffer-overflow at=copy access=write size=44 object-size=40 offset=0
// expect: heap-use-after-free at=fill access=write size=4 freed=free
// expect: double-free at=again freed=free
// expect: heap-use-after-free at=kernel access=write freed=free
#include "../../support.h"

__global__ void clear(int* cell) {
  *cell = 0;  // <- kernel
}

int main() {
  int host[11] = {}, *block;
  CHECK(hipMalloc(&block, 40));
  EXPECT(hipMemcpy(block, host, 44, hipMemcpyHostToDevice) == hipErrorInvalidValue);  // <- copy
  CHECK(hipFree(block));                                                              // <- free
  EXPECT(hipMemset(block, 0, 4) == hipErrorInvalidValue);                             // <- fill
  EXPECT(hipFree(block) == hipErrorInvalidValue);                                     // <- again
  clear<<<1, 1>>>(block);
  waitForKernels();
}
