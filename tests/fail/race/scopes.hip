// Atomics and fences that do not reach far enough, and lanes that lose each other's stores.
// targets: amd
// run: --check race
// expect: data-race at=narrow other=narrow message=scope
// expect: data-race at=stale other=published message=acquires
// expect: data-race at=near other=published-too message=acquires
// expect: data-race at=volatile other=atomic message=volatile
// expect: data-race at=histogram other=histogram thread=0,0,0 other-thread=4,0,0 name=counts message=Lanes
// expect: data-race at=spelt-out other=spelt-out message=Lanes
// expect: data-race at=differs other=differs message=Lanes
// amd-variant: --offload-arch=amdgcnspirv
#include "../../support.h"

__global__ void narrow(int* total) {
  __hip_atomic_fetch_add(total, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);  // <- narrow
}

__global__ void noAcquire(int* data, volatile int* flag) {
  if (blockIdx.x == 0) {
    data[0] = 1;  // <- published
    __threadfence();
    *flag = 1;
  } else {
    while (*flag == 0) {}
    asm volatile("" ::: "memory");
    data[1] = data[0];  // <- stale
  }
}

__global__ void acquireInBlock(int* data, int* flag) {
  if (blockIdx.x == 0) {
    data[0] = 1;  // <- published-too
    __hip_atomic_store(flag, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
  } else {
    while (__hip_atomic_load(flag, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT) == 0) {}
    __threadfence_block();
    data[1] = data[0];  // <- near
  }
}

__global__ void volatileForAtomic(int* total) {
  if (blockIdx.x == 0) atomicAdd(total, 1);  // <- atomic
  if (blockIdx.x == 1) *(volatile int*)total += 1;  // <- volatile
}

__global__ void histogram(int* out) {
  __shared__ int counts[4];
  if (threadIdx.x < 4) counts[threadIdx.x] = 0;
  __syncthreads();
  counts[threadIdx.x % 4]++;  // <- histogram
  __syncthreads();
  out[threadIdx.x] = counts[threadIdx.x % 4];
}

__global__ void speltOut(float* sums) { sums[threadIdx.x / 8] = sums[threadIdx.x / 8] + 0.5f; }  // <- spelt-out

__global__ void differs(int* last) { *last = threadIdx.x; }  // <- differs

int main() {
  DeviceArray<int> data(32), flags(2);
  narrow<<<2, 1>>>(data);
  noAcquire<<<2, 1>>>(data, flags);
  acquireInBlock<<<2, 1>>>(data, flags + 1);
  volatileForAtomic<<<2, 1>>>(data);
  histogram<<<1, 32>>>(data);
  speltOut<<<1, 32>>>(DeviceArray<float>(4));
  differs<<<1, 32>>>(data);
  waitForKernels();
}
