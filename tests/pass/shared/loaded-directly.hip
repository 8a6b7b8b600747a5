// A tile goes from global memory straight into LDS, on the GPUs that can do that. After the barrier it is defined, and no race.
// targets: amd
// run: --check race,init
#include "../../support.h"

constexpr int kThreads = 256;

__global__ void reverse(int* values) {
  __shared__ int tile[kThreads];
#if __has_builtin(__builtin_amdgcn_global_load_lds) && defined(__HIP_DEVICE_COMPILE__)
  // The instruction adds each lane's place in its wave.
  int* ofWave = tile + threadIdx.x / warpSize * warpSize;
  __builtin_amdgcn_global_load_lds(values + threadIdx.x, (__attribute__((address_space(3))) void*)ofWave, 4, 0, 0);
#else
  tile[threadIdx.x] = values[threadIdx.x];
#endif
  __syncthreads();
  values[threadIdx.x] = 2 * tile[kThreads - 1 - threadIdx.x];
}

int main() {
  DeviceArray<int> values(sequence(kThreads));
  reverse<<<1, kThreads>>>(values);
  const std::vector<int> got = values.read();
  for (int i = 0; i < kThreads; ++i) EXPECT(got[i] == 2 * (kThreads - 1 - i));
  puts("ok");
}
