// Memory that the runtime does not see being allocated is not wild, even behind a loaded pointer.
// targets: nvidia
// build: -lcuda
#include <cuda.h>

#include "../../support.h"

struct Pair {
  int values[2];
};

__constant__ int constants[2] = {1, 1};

__device__ __noinline__ int second(const int* values) { return values[1]; }

__global__ void sum(int* const* blocks, int count, const __grid_constant__ Pair pair, int at, int* out) {
  const char* volatile text = "\1\1";
  *out = second(pair.values) + second(constants) + text[at];
  for (int i = 0; i < count; ++i) *out += blocks[i][at];
}

int main() {
  DeviceArray<int> out(1);
  int* ordered;
  EXPECT(cudaMallocAsync(&ordered, 8, nullptr) == cudaSuccess);
  CUdeviceptr fromDriver;
  EXPECT(cuMemAlloc(&fromDriver, 8) == CUDA_SUCCESS);
  void* pinned;
  EXPECT(cuMemHostAlloc(&pinned, 8, CU_MEMHOSTALLOC_DEVICEMAP) == CUDA_SUCCESS);
  std::vector<int*> blocks = {ordered, reinterpret_cast<int*>(fromDriver), static_cast<int*>(pinned)};
  int ones[2] = {1, 1};
  for (int* block : blocks) CHECK(hipMemcpy(block, ones, 8, hipMemcpyDefault));
  int pageable;
  EXPECT(cudaDeviceGetAttribute(&pageable, cudaDevAttrPageableMemoryAccess, 0) == cudaSuccess);
  if (pageable) blocks.push_back(ones);

  sum<<<1, 1>>>(DeviceArray<int*>(blocks), blocks.size(), Pair{{1, 1}}, 1, out);
  EXPECT(out.read()[0] == 3 + int(blocks.size()));

  // A stream-ordered free takes any block.
  int* plain;
  CHECK(hipMalloc(&plain, 8));
  for (int* block : {ordered, plain}) EXPECT(cudaFreeAsync(block, nullptr) == cudaSuccess);
  waitForKernels();
  puts("ok");
}
