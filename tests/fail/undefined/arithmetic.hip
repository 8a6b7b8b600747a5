// Each statement fails one check, and the kernel goes on after all of them.
// build: -fsanitize=undefined
// expect: undefined-behavior at=product check=signed-integer-overflow
// expect: undefined-behavior at=exponent check=shift-exponent
// expect: undefined-behavior at=base check=shift-base
// expect: undefined-behavior at=quotient check=integer-divide-by-zero
// expect: undefined-behavior at=cast check=float-cast-overflow
// stdout: went on
#include "../../support.h"

__global__ void compute(int rows, int pitch, int bits, int parts, float scale, int* out) {
  out[0] = rows * pitch;  // <- product
  out[1] = 1 << bits;  // <- exponent
  out[2] = rows << (bits - 12);  // <- base
  out[3] = rows / parts;  // <- quotient
  out[4] = int(scale);  // <- cast
  out[5] = 1;
}

int main() {
  DeviceArray<int> out(6);
  compute<<<1, 1>>>(65536, 40000, 32, 0, 3e9f, out);
  if (out.read()[5] == 1) puts("went on");
}
