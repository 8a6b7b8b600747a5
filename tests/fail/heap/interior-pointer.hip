// Grids are passed by their first inner cell. Part of a row too many is written, far beyond the red zone.
// targets: amd
// expect: heap-buffer-overflow access=write object-size=1048576 offset=1065220 thread=0,0,0
#include "../../support.h"

__global__ void setRim(float* inner, int row, int pitch) {
  inner[row * pitch + 64] = 0;  // <- here
}

int main() {
  const int pitch = 4096, rows = 64;
  DeviceArray<float> pressure(pitch * rows), density(pitch * rows);
  setRim<<<1, 1>>>(pressure + pitch + 1, rows, pitch);
  waitForKernels();
}
