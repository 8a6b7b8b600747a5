// One line leaves its row, and a while later the whole array. That is one finding, though another launch comes between.
// expect: shared-buffer-overflow access=read name=tile object-size=64 offset=64
// targets: emulator
#include <unistd.h>

#include "../../support.h"

__global__ void walk(int rows, int column, volatile int* stage, int* out) {
  __shared__ int tile[4][4];
  for (int i = 0; i < 16; ++i) tile[i / 4][i % 4] = i * rows;
#pragma nounroll
  for (int row = 0; row < rows; ++row) {
    out[row] = tile[row][column];  // <- here
    __threadfence_system();
    if (row == 0) *stage = 1;
    while (*stage == 1) {
    }
  }
}

__global__ void idle() {}

int main() {
  DeviceArray<int> out(4);
  volatile int* stage;
  CHECK(hipHostMalloc((void**)&stage, sizeof(int)));
  *stage = 0;
  idle<<<1, 1>>>();
  walk<<<1, 1>>>(4, 4, stage, out);
  while (*stage == 0) usleep(100);
  idle<<<1, 1>>>();
  *stage = 2;
  waitForKernels();
}
