// Checking takes no shared memory: a kernel may use all there is, with the largest block there is.
#include "../../support.h"

#ifdef __HIP_PLATFORM_AMD__
constexpr int kWords = (64 << 10) / sizeof(int);
#else
constexpr int kWords = (48 << 10) / sizeof(int);
#endif

__device__ void sumMirrored(int* words, int* total) {
  for (int i = threadIdx.x; i < kWords; i += blockDim.x) words[i] = i;
  __syncthreads();
  int sum = 0;
  for (int i = threadIdx.x; i < kWords; i += blockDim.x) sum += words[kWords - 1 - i];
  atomicAdd(total, sum);
}

__global__ void allStatic(int* total) {
  __shared__ int words[kWords];
  sumMirrored(words, total);
}

__global__ void allDynamic(int* total) {
  extern __shared__ int dynamicWords[];
  sumMirrored(dynamicWords, total);
}

int main() {
  DeviceArray<int> totals(2);
  allStatic<<<1, 1024>>>(totals);
  allDynamic<<<1, 1024, kWords * sizeof(int)>>>(totals + 1);
  EXPECT(totals.read() == std::vector<int>(2, kWords / 2 * (kWords - 1)));
  puts("ok");
}
