// An array of no elements, a builtin without a result, an address that wraps, and two operations that are only dubious.
// build: -fsanitize=undefined,float-divide-by-zero,unsigned-shift-base -Wno-vla-cxx-extension
// targets: amd
// expect: undefined-behavior at=array check=vla-bound
// expect: undefined-behavior at=zeros check=builtin
// expect: undefined-behavior at=address check=pointer-overflow
// expect: undefined-behavior at=quotient check=float-divide-by-zero
// expect: undefined-behavior at=shifted check=unsigned-shift-base
#include "../../support.h"

__global__ void compute(int count, long offset, float divisor, unsigned bits, long* out) {
  char bytes[count];  // <- array
  out[0] = sizeof bytes;
  out[1] = __builtin_ctz(count);  // <- zeros
  out[2] = long((char*)out - offset);  // <- address
  out[3] = 1 / divisor > 0;  // <- quotient
  out[4] = bits << 4;  // <- shifted
}

int main() {
  DeviceArray<long> out(5);
  compute<<<1, 1>>>(0, 1l << 62, 0, 0x10000000, out);
  waitForKernels();
}
