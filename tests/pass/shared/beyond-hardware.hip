// With lowering, a kernel may declare more shared memory than any GPU has.
// targets: amd
// build: -fhipsan-lds=heap
#include "../../support.h"

constexpr int kRows = 64, kColumns = 1200;

__global__ void corners(int lastColumn, int* out) {
  __shared__ int grid[kRows][kColumns];
  int row = threadIdx.x, mirror = kRows - 1 - row;
  grid[row][0] = row;
  grid[row][lastColumn] = 100 * blockIdx.x;
  __syncthreads();
  out[blockIdx.x * kRows + row] = grid[mirror][0] + grid[mirror][lastColumn];
}

int main() {
  DeviceArray<int> out(3 * kRows);
  corners<<<3, kRows>>>(kColumns - 1, out);
  std::vector<int> got = out.read();
  for (int i = 0; i < 3 * kRows; ++i) EXPECT(got[i] == 100 * (i / kRows) + kRows - 1 - i % kRows);
  puts("ok");
}
