// HIP's heap starts with hipLimitMallocHeapSize bytes, and has no limit but the device's memory.
// targets: amd
// run: --check leak
#include "../../support.h"

constexpr size_t MiB = 1 << 20;
constexpr int kNodes = 40'000;

__device__ bool works(char* block, size_t bytes) {
  if (!block) return false;
  volatile char* last = block + bytes - 1;
  *last = 5;
  return *last == 5;
}

__global__ void allocate(char** blocks, size_t bytes, int* failures) {
  char*& block = blocks[blockIdx.x * blockDim.x + threadIdx.x];
  block = static_cast<char*>(malloc(bytes));
  if (!works(block, bytes)) atomicAdd(failures, 1);
}

__global__ void release(char** blocks) { free(blocks[blockIdx.x * blockDim.x + threadIdx.x]); }

// No block is small enough for the place of an earlier one.
__global__ void grow(char** block, int* failures) {
  for (size_t bytes = 1000; bytes < 6000 * MiB; bytes += bytes / 7) {
    *block = static_cast<char*>(malloc(bytes));
    *failures += !works(*block, bytes);
    free(*block);
  }
}

int main() {
  CHECK(hipDeviceSetLimit(hipLimitMallocHeapSize, 2 * MiB));
  size_t limit;
  CHECK(hipDeviceGetLimit(&limit, hipLimitMallocHeapSize));
  EXPECT(limit == 2 * MiB);

  DeviceArray<char*> blocks(kNodes);
  DeviceArray<int> failures(1);
  const auto phase = [&](int count, size_t bytes) {
    allocate<<<count / 100, 100>>>(blocks, bytes, failures);
    release<<<count / 100, 100>>>(blocks);
    EXPECT(failures.read()[0] == 0);
  };
  phase(kNodes, 1);
  // Together these are more than the arena, which the first leaves in pieces too small for the others.
  phase(900, MiB);
  phase(400, 3 * MiB);
  phase(100, 20 * MiB);
  grow<<<1, 1>>>(blocks, failures);
  EXPECT(failures.read()[0] == 0);

  for (size_t bytes : {size_t{1} << 45, ~size_t{0}}) {
    allocate<<<1, 1>>>(blocks, bytes, failures);
    EXPECT(blocks.read()[0] == nullptr);
  }
  puts("ok");
}
