// On these GPUs a store with release order looks like any other, in code that has no side table.
// targets: emulator
// only-on: gfx1100
// build: -fno-hipsan -g
// run: --check race
#include "../../support.h"

__global__ void relay(int* totals, int* done) {
  const int own = blockIdx.x;
  while (own > 0 && !__hip_atomic_load(done + own - 1, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT)) {}
  totals[own] = own + (own > 0 ? totals[own - 1] : 0);
  __hip_atomic_store(done + own, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
}

int main() {
  DeviceArray<int> totals(8), done(8);
  relay<<<8, 1>>>(totals, done);
  EXPECT(totals.read()[7] == 28);
  puts("ok");
}
