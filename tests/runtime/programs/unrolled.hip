// Two calls each give a kernel too little memory, so that seven of its instructions fail.
#include "../../support.h"

__global__ void spread(int* values, int stride) {
#pragma unroll
  for (int i = 0; i < 8; ++i) values[i * stride] = i;
}

int main() {
  int *small, *large;
  CHECK(hipMalloc(&small, 4));
  CHECK(hipMalloc(&large, 8));
  spread<<<1, 1>>>(small, 3);
  spread<<<1, 1>>>(large, 3);
  waitForKernels();
}
