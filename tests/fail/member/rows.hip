// A column before the start of a row, and one after its end, in tiles that have room for both.
// expect: shared-buffer-overflow at=left access=read name=tile[][8] offset=-4 thread=0,0,0
// expect: heap-buffer-overflow at=right access=write name=image->rows[][8] offset=32 thread=7,0,0
#include "../../support.h"

struct Image {
  float rows[4][8];
};

__global__ void shift(Image* image, int row) {
  __shared__ float tile[4][8];
  int x = threadIdx.x;
  for (int y = 0; y < 4; ++y) tile[y][x] = image->rows[y][x];
  __syncthreads();
  float left = tile[row][x - 1];  // <- left
  image->rows[row][x + 1] = left;  // <- right
}

int main() {
  DeviceArray<Image> image(1);
  shift<<<1, 8>>>(image, 2);
  waitForKernels();
}
