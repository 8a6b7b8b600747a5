// The nearest values that the rarer checks allow.
// build: -fsanitize=undefined,float-divide-by-zero,unsigned-shift-base -Wno-vla-cxx-extension
// targets: amd
#include "../../support.h"

__global__ void compute(int count, long offset, float divisor, unsigned bits, long* out) {
  char bytes[count];
  out[0] = sizeof bytes;
  out[1] = __builtin_ctz(count);
  out[2] = (char*)out + offset - (char*)out;
  out[3] = 1 / divisor > 0;
  out[4] = bits << 4;
}

int main() {
  DeviceArray<long> out(5);
  compute<<<1, 1>>>(1, 40, 1e-30f, 0x0fffffff, out);
  EXPECT(out.read() == std::vector<long>({1, 0, 40, 1, 0xfffffff0}));
  puts("ok");
}
