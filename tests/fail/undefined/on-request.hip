// Checks that `undefined` does not include. With only these on, a signed overflow is not reported.
// build: -fsanitize=unsigned-integer-overflow,implicit-conversion
// expect: undefined-behavior at=difference check=unsigned-integer-overflow
// expect: undefined-behavior at=narrowed check=implicit-conversion
#include "../../support.h"

__global__ void measure(unsigned begin, unsigned end, long offset, unsigned* length, int* out) {
  *length = end - begin;  // <- difference
  int narrow = offset;  // <- narrowed
  *out = narrow + 0x7fffffff;
}

int main() {
  DeviceArray<unsigned> length(1);
  DeviceArray<int> out(1);
  measure<<<1, 1>>>(5, 3, 0x100000001, length, out);
  waitForKernels();
}
