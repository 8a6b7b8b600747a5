// The host reads its results after it has freed their buffer.
// targets: amd
// expect: heap-use-after-free access=read space=pinned object-size=400 offset=28 allocated=allocation freed=free
#include "../../support.h"

__global__ void number(int* results) { results[threadIdx.x] = threadIdx.x; }

int main() {
  int* results;
  CHECK(hipHostMalloc(&results, 100 * sizeof(int)));  // <- allocation
  number<<<1, 100>>>(results);
  CHECK(hipHostFree(results));                           // <- free
  return static_cast<volatile int*>(results)[7] != 7;  // <- here
}
