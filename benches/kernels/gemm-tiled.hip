// Square matrix product through tiles in shared memory.
#include "bench.h"

constexpr int kTile = 16;

__global__ void gemmTiled(int n, const float* a, const float* b, float* c) {
  __shared__ float tileA[kTile][kTile], tileB[kTile][kTile];
  int x = threadIdx.x, y = threadIdx.y;
  int row = blockIdx.y * kTile + y, column = blockIdx.x * kTile + x;
  float sum = 0;
  for (int base = 0; base < n; base += kTile) {
    tileA[y][x] = row < n && base + x < n ? a[row * n + base + x] : 0;
    tileB[y][x] = base + y < n && column < n ? b[(base + y) * n + column] : 0;
    __syncthreads();
    for (int k = 0; k < kTile; ++k) sum += tileA[y][k] * tileB[k][x];
    __syncthreads();
  }
  if (row < n && column < n) c[row * n + column] = sum;
}

int main(int argc, char** argv) {
  Benchmark bench("gemm-tiled", argc, argv);
  const int n = bench.size(60, 2048);
  std::vector<float> hostA = randomFloats(n * n, 1), hostB = randomFloats(n * n, 2);
  Buffer<float> a(hostA), b(hostB), c(n * n);

  dim3 grid(blocksFor(n, kTile), blocksFor(n, kTile)), block(kTile, kTile);
  bench.time([&] { gemmTiled<<<grid, block>>>(n, a, b, c); });

  std::vector<float> result = c.read();
  for (int i : sampleIndices(n * n)) {
    double sum = 0;
    for (int k = 0; k < n; ++k) sum += double(hostA[i / n * n + k]) * hostB[k * n + i % n];
    EXPECT(isClose(result[i], sum));
  }
  bench.report();
}
