// One process's part of a domain. Grids are passed by their first inner cell, so the halo has negative indices.
// Rows of a matrix keep their global numbers, so their arrays are passed as `array - first`.
#include "bench.h"

constexpr int kHalo = 2;

__global__ void jacobi(int n, int pitch, const float* in, float* out) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= n || y >= n) return;
  int i = y * pitch + x;
  out[i] = 0.25f * (in[i - 1] + in[i + 1] + in[i - pitch] + in[i + pitch]);
}

__global__ void blur(int n, int pitch, int radius, const float* weights, const float* in, float* out) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= n || y >= n) return;
  float sum = 0;
  for (int dy = -radius; dy <= radius; ++dy)
    for (int dx = -radius; dx <= radius; ++dx) sum += weights[dy] * weights[dx] * in[(y + dy) * pitch + x + dx];
  out[y * pitch + x] = sum;
}

__global__ void precondition(long first, long last, const float* diagonal, const float* residual, float* out) {
  long row = first + blockIdx.x * blockDim.x + threadIdx.x;
  if (row < last) out[row] = residual[row] / (1 + diagonal[row]);
}

int main(int argc, char** argv) {
  Benchmark bench("biased-halo", argc, argv);
  const int n = bench.size(60, 4096), pitch = n + 2 * kHalo, cells = pitch * pitch, origin = kHalo * pitch + kHalo;
  const long first = 3L * cells;
  std::vector<float> grid = randomFloats(cells, 1), hostDiagonal = randomFloats(cells, 2);
  std::vector<float> hostWeights = randomFloats(2 * kHalo + 1, 3);
  Buffer<float> in(grid), relaxed(cells), blurred(cells), weights(hostWeights), diagonal(hostDiagonal), scaled(cells);

  dim3 blocks(blocksFor(n, 32), blocksFor(n, 8)), block(32, 8);
  bench.time([&] {
    jacobi<<<blocks, block>>>(n, pitch, in + origin, relaxed + origin);
    blur<<<blocks, block>>>(n, pitch, kHalo, weights + kHalo, in + origin, blurred + origin);
    precondition<<<blocksFor(cells, 256), 256>>>(first, first + cells, diagonal - first, in - first, scaled - first);
  });

  std::vector<float> means = relaxed.read(), sums = blurred.read(), quotients = scaled.read();
  for (int inner : sampleIndices(n * n, 2000)) {
    int i = origin + inner / n * pitch + inner % n;
    double sum = 0;
    for (int dy = -kHalo; dy <= kHalo; ++dy)
      for (int dx = -kHalo; dx <= kHalo; ++dx)
        sum += hostWeights[kHalo + dy] * hostWeights[kHalo + dx] * grid[i + dy * pitch + dx];
    EXPECT(isClose(means[i], 0.25 * (grid[i - 1] + grid[i + 1] + grid[i - pitch] + grid[i + pitch])));
    EXPECT(isClose(sums[i], sum));
  }
  for (int i = 0; i < cells; ++i) EXPECT(isClose(quotients[i], grid[i] / (1.0 + hostDiagonal[i])));
  bench.report();
}
