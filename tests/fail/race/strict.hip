// What only --strict reports, and the barrier among a wave's lanes that it accepts.
// targets: amd
// run: --check race --strict
// expect: data-race at=write other=read thread=9,0,0 other-thread=0,0,0 name=values offset=36
// expect: data-race at=same other=same other-access=write
#include "../../support.h"

__global__ void lockstep(int* out) {
  __shared__ volatile int values[32];
  values[threadIdx.x] = threadIdx.x;  // <- write
  if (threadIdx.x == 0) *out = values[9];  // <- read
}

__global__ void sameValue(int* found) { *found = 1; }  // <- same

__global__ void waveBarrier(int* out) {
  __shared__ int values[32];
  values[threadIdx.x] = threadIdx.x;
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
  out[threadIdx.x] = values[31 - threadIdx.x];
  out[threadIdx.x] += 1;
}

int main() {
  DeviceArray<int> out(32);
  lockstep<<<1, 32>>>(out);
  sameValue<<<2, 1>>>(out);
  waveBarrier<<<1, 32>>>(out);
  EXPECT(out.read()[0] == 32);
}
