// An unrolled loop that adds up many products, whose reads lie too far apart to share a fork.
#include <hip/hip_runtime.h>

extern "C" __global__ void __launch_bounds__(256) sums(const float4* rows, const int* places, float* out, int count) {
  float sum = 0;
  for (int i = threadIdx.x; i < count; i += 256) {
#pragma unroll
    for (int j = 0; j < 32; ++j) {
      const float4 row = rows[places[i * 32 + j]];
      sum += row.x * row.y + row.z * row.w;
    }
  }
  out[threadIdx.x] = sum;
}
