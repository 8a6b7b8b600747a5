// What the lanes of a wave may do with masks, shuffles and one address.
// targets: amd
// build: -DHIP_ENABLE_WARP_SYNC_BUILTINS
// run: --check all
#include "../../support.h"

__global__ void ballotByHalves(int* out) {
  unsigned low = __ballot(threadIdx.x % 2), high = __ballot(threadIdx.x % 2) >> 32;
  out[threadIdx.x] = __popc(low) + __popc(high);
}

__global__ void ballotOfOwnHalf(int* out) {
  unsigned long long all = __ballot(threadIdx.x % 4 == 0);
  out[threadIdx.x] = __popc(unsigned(all >> (threadIdx.x % warpSize & 32)));
}

__global__ void ballotForLowerLanes(int* out) {
  unsigned low = __ballot(true);
  if (threadIdx.x % warpSize < 32) out[threadIdx.x] = __popc(low);
}

__global__ void shuffleInGroups(int* out) {
  unsigned long long group = 0xffffull << threadIdx.x % warpSize / 16 * 16;
  out[threadIdx.x] = __shfl_xor_sync(group, threadIdx.x, 1, 16);
}

// Only what lane 0 gets is used, and none of that is from an idle lane.
__global__ void reduceEight(int* out) {
  if (threadIdx.x >= 8) return;
  int sum = 1;
  for (int step = 4; step; step /= 2) sum += __shfl_down(sum, step);
  out[threadIdx.x] = 2 * __shfl(sum, 0);
}

__global__ void oneAddress(int* out) {
  __shared__ volatile int elected;
  if (out[0] == 0) out[0] = 1;
  out[1] |= 4;
  out[2] = max(out[2], 5);
  out[3] += __popcll(__ballot(threadIdx.x < 6));
  elected = threadIdx.x;
  if (elected == threadIdx.x) out[4] += 1;
}

int main() {
  DeviceArray<int> out(64);
  ballotByHalves<<<1, 64>>>(out);
  EXPECT(out.read()[63] % 16 == 0);
  ballotOfOwnHalf<<<1, 64>>>(out);
  EXPECT(out.read()[63] == 8);
  ballotForLowerLanes<<<1, 64>>>(out);
  EXPECT(out.read()[0] == 32);
  shuffleInGroups<<<1, 64>>>(out);
  EXPECT(out.read()[62] == 63);
  reduceEight<<<1, 64>>>(out);
  EXPECT(out.read()[7] == 16);
  out.clear();
  oneAddress<<<1, 32>>>(out);
  EXPECT(out.read()[3] == 6 && out.read()[4] == 1);
  puts("ok");
}
