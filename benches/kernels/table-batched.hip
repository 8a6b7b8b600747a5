// Batched linear algebra: each block takes its operands from tables of pointers.
#include "bench.h"

constexpr int kTile = 16;

__global__ void addBatched(int n, float a, const float* const* xs, const float* const* ys, float* const* sums) {
  const float *x = xs[blockIdx.y], *y = ys[blockIdx.y];
  float* sum = sums[blockIdx.y];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) sum[i] = a * x[i] + y[i];
}

__global__ void gemvBatched(int n, const float* const* matrices, const float* const* xs, float* const* ys) {
  int row = blockIdx.x * blockDim.x + threadIdx.x, batch = blockIdx.y;
  if (row >= n) return;
  float sum = 0;
  for (int column = 0; column < n; ++column) sum += matrices[batch][column * n + row] * xs[batch][column];
  ys[batch][row] = sum;
}

__global__ void gemmBatched(int n, const float* const* as, const float* const* bs, float* const* cs) {
  __shared__ float tileA[kTile][kTile], tileB[kTile][kTile];
  const float *a = as[blockIdx.z], *b = bs[blockIdx.z];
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
  if (row < n && column < n) cs[blockIdx.z][row * n + column] = sum;
}

int main(int argc, char** argv) {
  Benchmark bench("table-batched", argc, argv);
  const int members = bench.size(3, 500), n = bench.size(60, 250), tiles = blocksFor(n, kTile);
  auto hostA = randomBatch(members, n * n, 1), hostB = randomBatch(members, n * n, 2), hostX = randomBatch(members, n, 3);
  Batch<float> a(hostA), b(hostB), x(hostX), sums(hostA), y(hostX), c(hostA);

  bench.time([&] {
    addBatched<<<dim3(blocksFor(n * n, 256), members), 256>>>(n * n, 2, a, b, sums);
    gemvBatched<<<dim3(blocksFor(n, 64), members), 64>>>(n, a, x, y);
    gemmBatched<<<dim3(tiles, tiles, members), dim3(kTile, kTile)>>>(n, a, b, c);
  });

  for (int member : sampleIndices(members, 3)) {
    std::vector<float> sum = sums[member].read(), vector = y[member].read(), product = c[member].read();
    const std::vector<float>&left = hostA[member], &right = hostB[member];
    for (int i : sampleIndices(n * n)) {
      double ofVector = 0, ofProduct = 0;
      for (int k = 0; k < n; ++k) {
        ofVector += double(left[k * n + i % n]) * hostX[member][k];
        ofProduct += double(left[i / n * n + k]) * right[k * n + i % n];
      }
      EXPECT(isClose(sum[i], 2.0 * left[i] + right[i]));
      EXPECT(isClose(vector[i % n], ofVector) && isClose(product[i], ofProduct));
    }
  }
  bench.report();
}
