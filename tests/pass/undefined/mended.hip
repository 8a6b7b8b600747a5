// The last values that each check allows, and HIP's own functions, which wrap and narrow on purpose.
// build: -fsanitize=undefined,unsigned-integer-overflow,implicit-conversion -Wno-return-type
#include "../../support.h"

enum Mode { OFF, LOW, HIGH };

__device__ int sign(int value) {
  if (value < 0) return -1;
  if (value > 0) return 1;
}

__device__ int width(int kind) {
  if (kind > 3) __builtin_unreachable();
  return 1 << kind;
}

__global__ void compute(const int* in, float scale, long offset, int* out) {
  int weights[4] = {1, 2, 3, 4};
  *out++ = in[0] * 32767;
  *out++ = 1 << (in[1] + 27);
  *out++ = in[0] << 14;
  *out++ = in[0] / in[2];
  *out++ = int(scale);
  *out++ = weights[in[1]];
  *out++ = *(const bool*)&in[2];
  *out++ = *(const Mode*)&in[1];
  *out++ = sign(in[0]) + width(in[1]);
  *out++ = int(unsigned(in[1]) - 3u);
  *out++ = offset;
  *out++ = __mul24(in[0], in[0]) + __ffs(0) + __clz(in[1] - 3);
}

int main() {
  DeviceArray<int> in({65536, 3, 1}), out(12);
  compute<<<1, 1>>>(in, -2147483648.f, 0x7fffffff, out);
  EXPECT(out.read() == std::vector<int>({0x7fff0000, 1 << 30, 1 << 30, 65536, -0x7fffffff - 1, 4, 1, 3, 9, 0, 0x7fffffff, 32}));
  puts("ok");
}
