// Locals that never leave their function: one small enough for registers, one beside another, and a scalar.
// expect: stack-buffer-overflow at=small access=read space=stack name=corner object-size=12 offset=12
//   thread=3,0,0 declared=corner
// expect: stack-buffer-overflow at=beside access=write name=odd object-size=160 offset=-4 thread=0,0,0 declared=odd
// expect: stack-buffer-overflow at=scalar access=read name=word object-size=4 offset=4 size=1 thread=4,0,0
#include "../../support.h"

__global__ void coordinate(float x, float y, float z, float* out) {
  float corner[3] = {x, y, z};  // <- corner
  out[threadIdx.x] = corner[threadIdx.x];  // <- small
}

__global__ void deal(int cards, int pick, int* out) {
  int even[40];
  int odd[40];  // <- odd
  for (int card = 0; card < cards; ++card) {
    even[card] = 2 * card;
    odd[card - 1] = 2 * card - 1;  // <- beside
  }
  *out = even[pick] + odd[pick];
}

__global__ void byteOf(unsigned value, int* out) {
  unsigned word = value * 3;
  out[threadIdx.x] = reinterpret_cast<unsigned char*>(&word)[threadIdx.x];  // <- scalar
}

int main() {
  DeviceArray<float> floats(4);
  DeviceArray<int> ints(5);
  coordinate<<<1, 4>>>(1, 2, 3, floats);
  deal<<<1, 1>>>(40, 7, ints);
  byteOf<<<1, 5>>>(0x01020304, ints);
  waitForKernels();
}
