// A loop over the grid is tested once, by its bound. Here the counter wraps before it gets there.
// On NVIDIA an address so near to others is left to the GPU, whose fault has no line.
// targets: amd
// expect: wild-access access=write size=1
#include <climits>

#include "../../support.h"

__global__ void mark(char* flags, int first, int end, int step, int most) {
  for (int i = first + threadIdx.x; i < end; i = unsigned(i) + step) {
    flags[i] = 1;  // <- here
    if (--most == 0) break;
  }
}

int main() {
  DeviceArray<char> flags(16);
  char* window = static_cast<char*>(flags) - (INT_MAX - 16);
  mark<<<1, 1>>>(window, INT_MAX - 16, INT_MAX, 7, 4);
  CHECK(hipDeviceSynchronize());
}
