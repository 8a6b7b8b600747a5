// An unrolled loop that adds to many sums, whose reads lie too far apart to share a fork.
#include <hip/hip_runtime.h>

constexpr int kSums = 16;

extern "C" __global__ void __launch_bounds__(256) sums(const float* values, float* out, int count) {
  float sums[kSums] = {};
  for (int i = threadIdx.x; i < count; i += 256) {
#pragma unroll
    for (int j = 0; j < kSums; ++j) {
      const float* row = values + (i * kSums + j) * 4;
      const float terms[] = {row[0], row[1], row[2], row[3]};
#pragma unroll
      for (int round = 0; round < 20; ++round) sums[j] = sums[j] * terms[round % 4] + terms[(round + 1) % 4];
    }
  }
#pragma unroll
  for (int j = 0; j < kSums; ++j) atomicAdd(out, sums[j]);
}
