// free is given a freed block, the middle of a block, and memory from hipMalloc.
// expect: double-free at=again space=device-heap object-size=48 offset=0 thread=0,0,0 allocated=malloc freed=first
// expect: bad-free at=middle space=device-heap object-size=48 offset=16 thread=1,0,0 allocated=malloc
// expect: bad-free at=foreign thread=0,0,0
#include "../../support.h"

__global__ void allocate(char** blocks) {
  blocks[threadIdx.x] = static_cast<char*>(malloc(48));  // <- malloc
}

__global__ void release(char** blocks) {
  free(blocks[0]);  // <- first
}

__global__ void releaseAgain(char** blocks) {
  free(blocks[0]);  // <- again
}

__global__ void releaseRest(char** blocks) {
  free(blocks[1 + threadIdx.x] + 16 * threadIdx.x);  // <- middle
}

__global__ void releaseTable(char** blocks) {
  free(blocks);  // <- foreign
}

int main() {
  char** blocks;
  CHECK(hipMalloc(&blocks, 3 * sizeof(char*)));
  allocate<<<1, 3>>>(blocks);
  release<<<1, 1>>>(blocks);
  releaseAgain<<<1, 1>>>(blocks);
  releaseRest<<<1, 2>>>(blocks);
  releaseTable<<<1, 1>>>(blocks);
  waitForKernels();
  CHECK(hipFree(blocks));
}
