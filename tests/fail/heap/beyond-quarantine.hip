// Blocks larger than the quarantine are used after others have been freed and allocated.
// targets: amd
// run: --quarantine 1M
// expect: heap-use-after-free at=first access=write object-size=5000000 allocated=large freed=free
// expect: heap-use-after-free at=pooled access=write object-size=6000000 allocated=async freed=queued
// expect: double-free at=again object-size=5000000 allocated=large freed=free
#include "../../support.h"

__global__ void writeFirst(int* stale) {
  *stale = 1;  // <- first
}

__global__ void writePooled(int* stale) {
  *stale = 1;  // <- pooled
}

int main() {
  int *blocks[3], *pooled, *fresh;
  for (int*& block : blocks) {
    CHECK(hipMalloc(&block, 5'000'000));  // <- large
    CHECK(hipFree(block));                // <- free
  }
  CHECK(hipMalloc(&fresh, 5'000'000));
  writeFirst<<<1, 1>>>(blocks[0]);

  CHECK(hipMallocAsync(&pooled, 6'000'000, nullptr));  // <- async
  CHECK(hipFreeAsync(pooled, nullptr));                // <- queued
  CHECK(hipMallocAsync(&fresh, 6'000'000, nullptr));
  writePooled<<<1, 1>>>(pooled);
  waitForKernels();
  (void)hipFree(blocks[1]);  // <- again
}
