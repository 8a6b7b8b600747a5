// Loads through random buffer descriptors, many of which reach past their allocation. It prints a hash of what it read.
#include <random>

#include "../../buffers.h"
#include "../../support.h"

struct Shape {
  int stride, records, rangeMode, scalarOffset, step;
};

__device__ Words describe(int* values, Shape shape) {
#ifdef __GFX9__
  return descriptor(values, shape.stride, shape.records, kRawBuffer);
#else
  return descriptor(values, shape.stride, shape.records, (kRawBuffer & 0x0fffffff) | shape.rangeMode << 28);
#endif
}

__global__ void raw(int* values, Shape shape, int* out) {
  out[threadIdx.x] += loadRaw(describe(values, shape), shape.step * threadIdx.x, shape.scalarOffset, 0);
}

__global__ void indexed(int* values, Shape shape, int* out) {
  out[threadIdx.x] += loadIndexed(describe(values, shape), threadIdx.x / 4, shape.step * (threadIdx.x % 4), shape.scalarOffset, 0);
}

// Its resource comes through a call, so that the compiler does not see it being made.
__device__ __noinline__ int through(__amdgpu_buffer_rsrc_t buffer, int offset) {
  return __builtin_amdgcn_raw_buffer_load_b32(buffer, offset, 0, 0);
}

__global__ void passed(int* values, Shape shape, int* out) {
  out[threadIdx.x] += through(resource(values, shape.records), shape.step * threadIdx.x);
}

int main() {
  DeviceArray<int> values(sequence(64)), out(64);
  std::mt19937 random(16);
  const auto below = [&](int limit) { return int(random() % limit); };
  for (int round = 0; round < 200; ++round) {
    const Shape shape{4 * below(8), below(2) ? below(20) : below(600), below(4), 4 * below(3) * below(30), 4 * below(4)};
    for (auto kernel : {raw, indexed, passed}) kernel<<<1, 64>>>(values, shape, out);
  }
  unsigned hash = 0;
  for (int value : out.read()) hash = hash * 31 + value;
  printf("%u\n", hash);
}
