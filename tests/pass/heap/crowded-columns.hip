// A loop over a partial tile of columns, as in ggml's small products. Whether each column is there is the same
// in all lanes, and is worked out before the loop. Those results do not all fit in a checked kernel's scalar registers.
// targets: amd
#include "../../support.h"

constexpr int kThreads = 64, kColumns = 36, kAll = kColumns + 7;

__global__ void __launch_bounds__(kThreads) sumColumns(const int* in, const int* weights, int* out, int rows, int columns) {
  const int first = blockIdx.x * kColumns;
  int sum = 0;
  for (int row = threadIdx.x; row < rows; row += kThreads) {
#pragma unroll
    for (int j = 0; j < kColumns; ++j) sum += first + j < columns ? weights[in[row * kAll + first + j] % 8] : 0;
  }
  out[blockIdx.x * kThreads + threadIdx.x] = sum;
}

int main() {
  constexpr int kRows = 100;
  const std::vector<int> weights = {3, 1, 4, 1, 5, 9, 2, 6};
  std::vector<int> cells(kRows * kAll), expected(2 * kThreads);
  for (int i = 0; i < kRows * kAll; ++i) {
    cells[i] = i * i % 101;
    expected[i % kAll / kColumns * kThreads + i / kAll % kThreads] += weights[cells[i] % 8];
  }
  DeviceArray<int> in(cells), table(weights), out(2 * kThreads);
  sumColumns<<<2, kThreads>>>(in, table, out, kRows, kAll);
  EXPECT(out.read() == expected);
  puts("ok");
}
