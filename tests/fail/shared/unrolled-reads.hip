// A kernel that reads shared memory too often for each read to be skippable. All are still reported,
// to the byte, and a bad write is still kept from its neighbour.
// expect: shared-buffer-overflow access=read size=4 object-size=1024 offset=1024 name=tile thread=31,0,0 count=1
// expect: shared-buffer-overflow access=write size=4 object-size=128 offset=128 name=sums thread=31,0,0 at=write count=1
// stdout: ok
#include "../../support.h"

constexpr int kThreads = 32, kReads = 76;

__global__ void correlate(int shift, int* out) {
  __shared__ int tile[256], sums[kThreads];
  for (int i = threadIdx.x; i < 256; i += kThreads) tile[i] = i;
  sums[threadIdx.x] = 0;
  __syncthreads();
  int sum = 0;
#pragma unroll
  for (int k = 0; k < kReads; ++k) sum += tile[threadIdx.x + shift + 3 * k];  // <- here
  sums[threadIdx.x + shift + 1] = sum;  // <- write
  __syncthreads();
  out[threadIdx.x] = sums[threadIdx.x] + tile[threadIdx.x];
}

int main() {
  DeviceArray<int> out(kThreads);
  correlate<<<1, kThreads>>>(0, out);
  std::vector<int> result = out.read();
  EXPECT(result[0] == 0);
  for (int i = 1; i < kThreads; ++i) EXPECT(result[i] == kReads * (i - 1) + 3 * kReads * (kReads - 1) / 2 + i);
  puts("ok");
}
