// Static shared arrays have their own bounds, though they lie side by side. The neighbour stays intact.
// amd-variant: -fhipsan-lds=heap
// expect: shared-buffer-overflow at=past access=write space=shared name=low object-size=64 offset=64
//   thread=16,0,0 declared=low
// expect: shared-buffer-overflow at=before access=read name=tile object-size=64 offset=-4 thread=0,0,0
// expect: shared-buffer-overflow at=atomic access=atomic name=bins object-size=24 offset=24 thread=6,0,0
// expect: shared-buffer-overflow at=fill access=write name=text object-size=30 offset=0 size=31 thread=0,0,0
// stdout: the neighbour is intact
#include "../../support.h"

__global__ void split(int* out) {
  __shared__ int low[16];  // <- low
  __shared__ int high[16];
  int i = threadIdx.x;
  if (i < 16) high[i] = i;
  __syncthreads();
  low[i] = 100;  // <- past
  __syncthreads();
  if (i < 16) out[i] = high[15 - i] + low[15 - i];
}

__global__ void leftNeighbour(float* out) {
  __shared__ float tile[4][4];
  int x = threadIdx.x, y = threadIdx.y;
  tile[y][x] = x * y;
  __syncthreads();
  out[4 * y + x] = tile[y][x - 1];  // <- before
}

__global__ void count(int* out) {
  __shared__ int bins[6];
  if (threadIdx.x < 6) bins[threadIdx.x] = 0;
  __syncthreads();
  out[threadIdx.x] = atomicAdd(&bins[threadIdx.x], 1);  // <- atomic
}

__global__ void blank(size_t length, int probe, int* out) {
  __shared__ char text[30];
  __builtin_memset(text, probe, length);  // <- fill
  __syncthreads();
  *out = text[probe];
}

int main() {
  DeviceArray<int> ints(16);
  DeviceArray<float> floats(16);
  split<<<1, 17>>>(ints);
  std::vector<int> sums = ints.read();
  for (int i = 0; i < 16; ++i) EXPECT(sums[i] == 115 - i);
  puts("the neighbour is intact");
  leftNeighbour<<<1, dim3(4, 4)>>>(floats);
  count<<<1, 7>>>(ints);
  blank<<<1, 1>>>(31, 3, ints);
  waitForKernels();
}
