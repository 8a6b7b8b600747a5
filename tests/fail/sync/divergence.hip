// Barriers that only part of a block reaches. The last kernel never ends.
// targets: amd
// run: --check sync
// expect: barrier-divergence at=lower other=upper thread=0,0,0 other-thread=64,0,0
// expect: barrier-divergence at=partial other=rejoined thread=0,0,0 other-thread=10,0,0
// expect: barrier-divergence at=even other=all thread=0,0,0 other-thread=1,0,0
// expect: barrier-divergence at=shared callers=first-call thread=0,0,0
// expect: barrier-divergence at=in-helper callers=helper-call other=after-helper thread=0,0,0 other-thread=20,0,0
// expect: barrier-divergence at=awaited other=spin thread=64,0,0 other-thread=0,0,0 message=never
#include "../../support.h"

__global__ void twoBarriers(int* out) {
  if (threadIdx.x < 64) {
    out[threadIdx.x] = 1;
    __syncthreads();  // <- lower
  } else {
    __syncthreads();  // <- upper
    out[threadIdx.x] = 2;
  }
}

__global__ void partOfAWave(int* out) {
  __shared__ int values[10];
  int value = 0;
  if (threadIdx.x < 10) {
    values[threadIdx.x] = threadIdx.x;
    __syncthreads();  // <- partial
    value = values[9 - threadIdx.x];
  }
  out[threadIdx.x] = value;  // <- rejoined
}

__global__ void oneBarrierMore() {
  if (threadIdx.x % 2 == 0) __syncthreads();  // <- even
  __syncthreads();  // <- all
}

__device__ __noinline__ void wait() { __syncthreads(); }  // <- shared

__global__ void twoCalls(int* out) {
  if (threadIdx.x < 64) {
    wait();  // <- first-call
    out[threadIdx.x] = 1;
  } else {
    out[threadIdx.x] = 2;
    wait();
  }
}

// A thread that returns from here has not returned from the kernel.
__device__ void exchange(int n) {
  if (threadIdx.x >= n) return;
  __syncthreads();  // <- in-helper
}

__global__ void returnFromAHelper(int* out, int n) {
  exchange(n);  // <- helper-call
  out[threadIdx.x] = 1;  // <- after-helper
}

__global__ void flagBehindTheBarrier() {
  __shared__ volatile int flag;
  flag = 0;
  __syncthreads();
  while (threadIdx.x < 64 && flag == 0) {}  // <- spin
  __syncthreads();  // <- awaited
  flag = 1;
}

int main() {
  DeviceArray<int> out(128);
  twoBarriers<<<1, 128>>>(out);
  partOfAWave<<<1, 32>>>(out);
  oneBarrierMore<<<1, 32>>>();
  twoCalls<<<1, 128>>>(out);
  returnFromAHelper<<<1, 32>>>(out, 20);
  flagBehindTheBarrier<<<1, 128>>>();
  waitForKernels();
}
