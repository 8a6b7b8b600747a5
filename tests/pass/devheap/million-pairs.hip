// A million malloc/free pairs from 10,000 threads fit an 8 MiB heap, and no two live blocks overlap.
#include "../../support.h"

constexpr int kBlocks = 40, kThreads = 250, kRounds = 100;

// Blocks are 16-byte aligned, so two that overlap share a marked word.
constexpr int kWordsPerMark = 4;

__global__ void churn(int* intactBlocks) {
  int id = blockIdx.x * blockDim.x + threadIdx.x, intact = 0;
  for (int round = 0; round < kRounds; ++round) {
    int words = kWordsPerMark * (1 + (id + round) % 4), mark = id * kRounds + round;
    volatile int* block = static_cast<int*>(malloc(words * sizeof(int)));
    if (block)
      for (int i = 0; i < words; i += kWordsPerMark) block[i] = mark;
    __syncthreads();
    bool same = block;
    for (int i = 0; same && i < words; i += kWordsPerMark) same = block[i] == mark;
    intact += same;
    free(const_cast<int*>(block));
  }
  atomicAdd(intactBlocks, intact);
}

int main() {
  CHECK(hipDeviceSetLimit(hipLimitMallocHeapSize, 8 << 20));
  DeviceArray<int> intactBlocks(1);
  churn<<<kBlocks, kThreads>>>(intactBlocks);
  EXPECT(intactBlocks.read()[0] == 1000000);
  puts("ok");
}
