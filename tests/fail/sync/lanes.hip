// Code that was written for waves of 32, and assembly that does not wait.
// targets: emulator
// only-on: gfx942 gfx90a
// build: -DHIP_ENABLE_WARP_SYNC_BUILTINS -DNDEBUG
// run: --check sync,init
// expect: lane-mask at=ballot thread=32,0,0 message=ballot
// expect: lane-mask at=wrapped thread=32,0,0 message=ballot
// expect: lane-mask at=mask thread=32,0,0 message=leaves
// expect: uninitialized-read at=largest other=shuffle
// expect: uninitialized-read at=broadcast other=broadcast
// expect: missing-wait at=second other=second
// expect: missing-wait at=shared other=shared
#include "../../support.h"

__global__ void rank(int* out) {
  unsigned odd = __ballot(threadIdx.x % 2);  // <- ballot
  out[threadIdx.x] = __popc(odd & ((1u << threadIdx.x % 32) - 1));
}

__device__ unsigned long long vote(bool yes) { return __ballot(yes); }

__global__ void anyLate(int* out) { out[threadIdx.x] = __ffs(unsigned(vote(threadIdx.x == 40))); }  // <- wrapped

__global__ void fullMaskOf32(int* out) { out[threadIdx.x] = __shfl_xor_sync((1ull << 32) - 1, threadIdx.x, 1); }  // <- mask

__global__ void largestOfFew(int* out) {
  if (threadIdx.x >= 3) return;
  int own = -int(threadIdx.x);
  int next = __shfl_down(own, 1);  // <- shuffle
  if (next > own) __builtin_amdgcn_s_sleep(1);  // <- largest
}

__global__ void fromLaneThatLeft(int* out) {
  if (threadIdx.x != 0) out[threadIdx.x] = 3 * __shfl(out[threadIdx.x], 0);  // <- broadcast
}

__global__ void waitForOneOfTwo(int* out) {
  int a, b;
  asm volatile("global_load_dword %0, %2, off\n global_load_dword %1, %2, off offset:4\n s_waitcnt vmcnt(1)\n v_add_u32 %0, %0, %1\n s_waitcnt vmcnt(0)" : "=&v"(a), "=&v"(b) : "v"(out));  // <- second
  out[2] = a;
}

__global__ void waitOnWrongCounter(int* out) {
  __shared__ volatile int word;
  int value;
  word = 1;
  asm volatile("ds_read_b32 %0, %1\n s_waitcnt vmcnt(0)\n v_add_u32 %0, 1, %0\n s_waitcnt lgkmcnt(0)" : "=&v"(value) : "v"(0) : "memory");  // <- shared
  *out = value;
}

int main() {
  DeviceArray<int> out(64);
  rank<<<1, 64>>>(out);
  anyLate<<<1, 64>>>(out);
  fullMaskOf32<<<1, 64>>>(out);
  largestOfFew<<<1, 64>>>(out);
  fromLaneThatLeft<<<1, 64>>>(out);
  waitForOneOfTwo<<<1, 1>>>(out);
  waitOnWrongCounter<<<1, 1>>>(out);
  waitForKernels();
}
