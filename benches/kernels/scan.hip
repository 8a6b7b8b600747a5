// Inclusive prefix sum: scan each block in shared memory, scan the blocks' totals, add them back.
#include "bench.h"

constexpr int kThreads = 256;

__device__ unsigned scanBlock(unsigned value) {
  __shared__ unsigned buffers[2][kThreads];
  int i = threadIdx.x, current = 0;
  buffers[0][i] = value;
  __syncthreads();
  for (int distance = 1; distance < kThreads; distance *= 2) {
    if (i >= distance) value += buffers[current][i - distance];
    current = 1 - current;
    buffers[current][i] = value;
    __syncthreads();
  }
  return value;
}

__global__ void scanBlocks(int n, const unsigned* in, unsigned* out, unsigned* totals) {
  int i = blockIdx.x * kThreads + threadIdx.x;
  unsigned sum = scanBlock(i < n ? in[i] : 0);
  if (i < n) out[i] = sum;
  if (threadIdx.x == kThreads - 1) totals[blockIdx.x] = sum;
}

__global__ void addTotals(int n, const unsigned* scannedTotals, unsigned* out) {
  int i = blockIdx.x * kThreads + threadIdx.x;
  if (blockIdx.x > 0 && i < n) out[i] += scannedTotals[blockIdx.x - 1];
}

// `scratch` takes the totals of this level and all above it.
void scan(int n, const unsigned* in, unsigned* out, unsigned* scratch) {
  int blocks = blocksFor(n, kThreads);
  scanBlocks<<<blocks, kThreads>>>(n, in, out, scratch);
  if (blocks == 1) return;
  scan(blocks, scratch, scratch, scratch + blocks);
  addTotals<<<blocks, kThreads>>>(n, scratch, out);
}

int main(int argc, char** argv) {
  Benchmark bench("scan", argc, argv);
  const int n = bench.size(10000, 32 << 20);
  std::vector<unsigned> values(n);
  for (int i = 0; i < n; ++i) values[i] = scramble(i) % 100;
  Buffer<unsigned> in(values), out(n), scratch(2 * blocksFor(n, kThreads));

  bench.time([&] { scan(n, in, out, scratch); });

  std::vector<unsigned> result = out.read();
  unsigned sum = 0;
  for (int i = 0; i < n; ++i) EXPECT(result[i] == (sum += values[i]));
  bench.report();
}
