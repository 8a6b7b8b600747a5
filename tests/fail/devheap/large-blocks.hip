// Blocks too large for the heap's arena are checked like the others.
// targets: amd
// expect: heap-buffer-overflow at=past access=write space=device-heap object-size=400000001 offset=400000001
//   allocated=malloc
// expect: bad-free at=middle space=device-heap object-size=400000001 offset=64 allocated=malloc
// expect: heap-use-after-free at=stale access=write space=device-heap object-size=400000001 offset=9
//   allocated=malloc freed=free
// expect: double-free at=again space=device-heap object-size=400000001 allocated=malloc freed=free
#include "../../support.h"

constexpr size_t kBytes = 400'000'001;

__global__ void allocate(char** block) {
  *block = static_cast<char*>(malloc(kBytes));  // <- malloc
}

__global__ void overflow(char** block, size_t index) {
  (*block)[index] = 1;  // <- past
}

__global__ void releaseMiddle(char** block) {
  free(*block + 64);  // <- middle
}

__global__ void release(char** block) {
  free(*block);  // <- free
}

__global__ void useStale(char** block) {
  (*block)[9] = 1;  // <- stale
}

__global__ void releaseAgain(char** block) {
  free(*block);  // <- again
}

int main() {
  DeviceArray<char*> blocks(2);
  allocate<<<1, 1>>>(blocks);
  overflow<<<1, 1>>>(blocks, kBytes);
  releaseMiddle<<<1, 1>>>(blocks);
  release<<<1, 1>>>(blocks);
  allocate<<<1, 1>>>(blocks + 1);
  useStale<<<1, 1>>>(blocks);
  releaseAgain<<<1, 1>>>(blocks);
  waitForKernels();
}
