// Matrix transpose through a padded tile in shared memory.
#include "bench.h"

constexpr int kTile = 32, kRowsPerPass = 8;

__global__ void transpose(int rows, int columns, const float* in, float* out) {
  __shared__ float tile[kTile][kTile + 1];
  int firstRow = blockIdx.y * kTile, firstColumn = blockIdx.x * kTile;
  int x = threadIdx.x;
  for (int y = threadIdx.y; y < kTile; y += kRowsPerPass)
    if (firstRow + y < rows && firstColumn + x < columns) tile[y][x] = in[(firstRow + y) * columns + firstColumn + x];
  __syncthreads();
  for (int y = threadIdx.y; y < kTile; y += kRowsPerPass)
    if (firstColumn + y < columns && firstRow + x < rows) out[(firstColumn + y) * rows + firstRow + x] = tile[x][y];
}

int main(int argc, char** argv) {
  Benchmark bench("transpose", argc, argv);
  const int rows = bench.size(150, 8192), columns = bench.size(200, 8000);
  std::vector<float> matrix = randomFloats(rows * columns, 1);
  Buffer<float> in(matrix), out(rows * columns);

  dim3 grid(blocksFor(columns, kTile), blocksFor(rows, kTile)), block(kTile, kRowsPerPass);
  bench.time([&] { transpose<<<grid, block>>>(rows, columns, in, out); });

  std::vector<float> result = out.read();
  for (int i : sampleIndices(rows * columns, 100000)) EXPECT(result[i % columns * rows + i / columns] == matrix[i]);
  bench.report();
}
