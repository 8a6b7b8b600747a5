// Sparse matrix times vector in CSR form, one thread a row: loop bounds and indices come from memory.
#include "bench.h"

__global__ void spmv(int rows, const int* rowStarts, const int* columns, const float* values, const float* x, float* y) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float sum = 0;
  for (int k = rowStarts[row]; k < rowStarts[row + 1]; ++k) sum += values[k] * x[columns[k]];
  y[row] = sum;
}

int main(int argc, char** argv) {
  Benchmark bench("spmv", argc, argv);
  const int rows = bench.size(3000, 2 << 20), bandwidth = 2000;
  std::vector<int> hostStarts = {0}, hostColumns;
  for (int row = 0; row < rows; ++row) {
    for (int left = 4 + scramble(row) % 25; left > 0; --left)
      hostColumns.push_back((row + scramble(hostColumns.size()) % bandwidth) % rows);
    hostStarts.push_back(hostColumns.size());
  }
  std::vector<float> hostValues = randomFloats(hostColumns.size(), 1), hostX = randomFloats(rows, 2);
  Buffer<int> rowStarts(hostStarts), columns(hostColumns);
  Buffer<float> values(hostValues), x(hostX), y(rows);

  bench.time([&] { spmv<<<blocksFor(rows, 256), 256>>>(rows, rowStarts, columns, values, x, y); });

  std::vector<float> result = y.read();
  for (int row = 0; row < rows; ++row) {
    double sum = 0;
    for (int k = hostStarts[row]; k < hostStarts[row + 1]; ++k) sum += double(hostValues[k]) * hostX[hostColumns[k]];
    EXPECT(isClose(result[row], sum));
  }
  bench.report();
}
