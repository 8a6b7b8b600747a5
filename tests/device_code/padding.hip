// Rows beyond the end are read from a local array of zeros, whose scope ends in each round.
#include <hip/hip_runtime.h>

extern "C" __global__ void padded(const int* rows, int count, int rounds, int* out) {
  for (int round = 0; round < rounds; ++round) {
    int zeros[4] = {0, 0, 0, round};
    const int row = round * blockDim.x + threadIdx.x;
    const int* source = row < count ? rows + 4 * row : zeros;
    out[row] = source[count % 4];
  }
}
