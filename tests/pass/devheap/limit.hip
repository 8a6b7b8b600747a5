// hipLimitMallocHeapSize sets the heap's size. A full heap gives null, and freeing makes room again.
#include "../../support.h"

constexpr size_t kHeapBytes = 8 << 20, kBlockBytes = 24 << 10;
constexpr int kMostBlocks = kHeapBytes / kBlockBytes;

__global__ void fillAndEmpty(void** blocks, int capacity, int* filled) {
  int count = 0;
  while (count < capacity && (blocks[count] = malloc(kBlockBytes))) ++count;
  for (int i = 0; i < count; ++i) free(blocks[i]);
  *filled = count;
}

__global__ void askFor(size_t bytes, void** block) { *block = malloc(bytes); }

int main() {
  CHECK(hipDeviceSetLimit(hipLimitMallocHeapSize, kHeapBytes));
  size_t limit;
  CHECK(hipDeviceGetLimit(&limit, hipLimitMallocHeapSize));
  EXPECT(limit == kHeapBytes);

  DeviceArray<void*> blocks(2 * kMostBlocks);
  DeviceArray<int> filled(1);
  for (int round = 0; round < 3; ++round) {
    fillAndEmpty<<<1, 1>>>(blocks, 2 * kMostBlocks, filled);
    int count = filled.read()[0];
    EXPECT(count >= kMostBlocks / 2 && count <= kMostBlocks);
  }
  for (size_t bytes : {2 * kHeapBytes, ~size_t{0}}) {
    askFor<<<1, 1>>>(bytes, blocks);
    EXPECT(blocks.read()[0] == nullptr);
  }
  puts("ok");
}
