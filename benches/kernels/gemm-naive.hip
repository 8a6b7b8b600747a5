// Square matrix product with one thread an element: two global loads in each step of a counted loop.
#include "bench.h"

__global__ void gemmNaive(int n, const float* a, const float* b, float* c) {
  int row = blockIdx.y * blockDim.y + threadIdx.y;
  int column = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= n || column >= n) return;
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + column];
  c[row * n + column] = sum;
}

int main(int argc, char** argv) {
  Benchmark bench("gemm-naive", argc, argv);
  const int n = bench.size(60, 1536);
  std::vector<float> hostA = randomFloats(n * n, 1), hostB = randomFloats(n * n, 2);
  Buffer<float> a(hostA), b(hostB), c(n * n);

  dim3 grid(blocksFor(n, 16), blocksFor(n, 16)), block(16, 16);
  bench.time([&] { gemmNaive<<<grid, block>>>(n, a, b, c); });

  std::vector<float> result = c.read();
  for (int i : sampleIndices(n * n)) {
    double sum = 0;
    for (int k = 0; k < n; ++k) sum += double(hostA[i / n * n + k]) * hostB[k * n + i % n];
    EXPECT(isClose(result[i], sum));
  }
  bench.report();
}
