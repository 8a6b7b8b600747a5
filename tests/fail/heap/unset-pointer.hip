// A store through a pointer that is never set, for which the optimiser would drop the whole kernel.
// build: -Wno-uninitialized
// expect: wild-access access=write size=4 thread=0,0,0
// stdout: the kernel went on
#include "../../support.h"

__global__ void tally(int* total) {
  int* partial;
  *partial = 1;  // <- here
  *total += 1;
}

int main() {
  DeviceArray<int> total(1);
  tally<<<1, 1>>>(total);
  if (total.read()[0] == 1) puts("the kernel went on");
}
