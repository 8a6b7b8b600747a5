// Shared memory in functions: declared by one that two kernels call, and passed down three calls.
// amd-variant: -fhipsan-lds=heap
// expect: shared-buffer-overflow at=declaring callers=wide access=write name=slots object-size=80 offset=80
//   thread=20,0,0 kernel=wideExchange
// expect: shared-buffer-overflow at=deep callers=middle,outer,top access=read name=weights object-size=40 offset=40
//   thread=9,0,0
#include "../../support.h"

__device__ __noinline__ int exchange(int value) {
  __shared__ int slots[20];
  slots[threadIdx.x] = value;  // <- declaring
  __syncthreads();
  return slots[(threadIdx.x + 1) % 20];
}

__global__ void narrowExchange(int* out) {
  __shared__ int doubled[20];
  doubled[threadIdx.x] = 2 * threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = exchange(doubled[19 - threadIdx.x]);
}

__global__ void wideExchange(int* out) {
  out[threadIdx.x] = exchange(threadIdx.x);  // <- wide
}

__device__ __noinline__ int weightAt(const int* weights, int i) {
  return weights[i];  // <- deep
}

__device__ __noinline__ int nextWeight(const int* weights, int i) {
  return 1 + weightAt(weights, i + 1);  // <- middle
}

__device__ __noinline__ int cost(const int* weights, int i) {
  return 3 * nextWeight(weights, i);  // <- outer
}

__global__ void costs(int* out) {
  __shared__ int weights[10];
  weights[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = cost(weights, threadIdx.x);  // <- top
}

int main() {
  DeviceArray<int> out(21);
  narrowExchange<<<1, 20>>>(out);
  wideExchange<<<1, 21>>>(out);
  costs<<<1, 10>>>(out);
  waitForKernels();
}
