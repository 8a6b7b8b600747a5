// One store in one function overruns memory of four kinds, and each is told apart.
// amd-variant: -fhipsan-lds=heap
// expect: heap-buffer-overflow callers=heap space=device object-size=16 offset=16 thread=0,0,0
// expect: global-buffer-overflow callers=global name=inGlobal object-size=20 offset=20 thread=0,0,0
// expect: shared-buffer-overflow callers=shared name=inShared object-size=24 offset=24 thread=0,0,0
// expect: stack-buffer-overflow callers=stack name=onStack object-size=28 offset=28 thread=0,0,0
#include "../../support.h"

__device__ int inGlobal[5];

__device__ __noinline__ void terminate(int* list, int length) {
  list[length] = -1;  // <- here
}

__global__ void terminateAll(int* onHeap, int shortest) {
  __shared__ int inShared[6];
  int onStack[7];
  terminate(onHeap, shortest);  // <- heap
  terminate(inGlobal, shortest + 1);  // <- global
  terminate(inShared, shortest + 2);  // <- shared
  terminate(onStack, shortest + 3);  // <- stack
  onHeap[0] = inShared[shortest + 1] + onStack[shortest + 2];
}

int main() {
  int* onHeap;
  CHECK(hipMalloc(&onHeap, 4 * sizeof(int)));
  terminateAll<<<1, 1>>>(onHeap, 3);
  terminateAll<<<1, 1>>>(onHeap, 4);
  waitForKernels();
  CHECK(hipFree(onHeap));
}
