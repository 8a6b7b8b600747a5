// Each workgroup has shared memory of its own for as long as any of its threads runs, and no longer.
// amd-variant: -fhipsan-lds=heap
// amd-variant: -fhipsan-passes=lds
#include "../../support.h"

// The first wave leaves while the last still reads.
__global__ void lastThreadSums(int* out) {
  __shared__ int values[192];
  values[threadIdx.x] = blockIdx.x + threadIdx.x;
  __syncthreads();
  if (threadIdx.x != 191) return;
  int sum = 0;
  for (int i = 0; i < 192; ++i) sum += values[i];
  out[blockIdx.x] = sum;
}

// All workgroups together ask for over a gigabyte, so a block that an early return leaks would exhaust the heap.
__global__ void mostReturnEarly(int stride, int* total) {
  __shared__ int sparse[10000];
  sparse[threadIdx.x * stride] = 1;
  if (blockIdx.x % 100 != 0) return;
  __syncthreads();
  atomicAdd(total, sparse[(1 - threadIdx.x) * stride]);
}

__global__ void sumDynamic(int count, int* out) {
  extern __shared__ int values[];
  for (int i = threadIdx.x; i < count; i += blockDim.x) values[i] = count;
  __syncthreads();
  int sum = 0;
  for (int i = threadIdx.x; i < count; i += blockDim.x) sum += values[count - 1 - i];
  atomicAdd(out, sum);
}

int main() {
  DeviceArray<int> sums(12);
  lastThreadSums<<<12, 192>>>(sums);
  std::vector<int> got = sums.read();
  for (int block = 0; block < 12; ++block) EXPECT(got[block] == 192 * block + 191 * 96);

  DeviceArray<int> total(1);
  mostReturnEarly<<<30000, 2>>>(9999, total);
  EXPECT(total.read()[0] == 600);

  // Launches that overlap in time, with different dynamic sizes.
  const int counts[3] = {5, 2000, 301};
  DeviceArray<int> totals(3);
  hipStream_t streams[3];
  for (hipStream_t& stream : streams) CHECK(hipStreamCreate(&stream));
  for (int round = 0; round < 4; ++round)
    for (int s = 0; s < 3; ++s) sumDynamic<<<5, 96, counts[s] * sizeof(int), streams[s]>>>(counts[s], totals + s);
  got = totals.read();
  for (int s = 0; s < 3; ++s) EXPECT(got[s] == 4 * 5 * counts[s] * counts[s]);
  for (hipStream_t stream : streams) CHECK(hipStreamDestroy(stream));
  puts("ok");
}
