// Accesses through descriptors whose range is larger than their allocation.
// targets: amd
// expect: heap-buffer-overflow at=load access=read size=4 object-size=400 offset=400 thread=100,0,0 count=1
// expect: heap-buffer-overflow at=store access=write size=8 object-size=400 offset=400 thread=25,0,0 count=1
// expect: heap-buffer-overflow at=atomic access=atomic size=4 object-size=400 offset=404 thread=3,0,0 count=1
#include "../../buffers.h"
#include "../../support.h"

__global__ void load(int* values, int* out) {
  *out = __builtin_amdgcn_raw_buffer_load_b32(resource(values, kNoLimit), 4 * threadIdx.x, 0, 0);  // <- load
}

// The range ends two words into the last thread's four.
__global__ void store(int* values) {
  __builtin_amdgcn_raw_buffer_store_b128({1, 2, 3, 4}, resource(values, 408), 16 * threadIdx.x, 0, 0);  // <- store
}

__global__ void add(int* values, int skipped) {
  addRaw(1, descriptor(values, 0, kNoLimit, kRawBuffer), 8 * threadIdx.x, skipped, 0);  // <- atomic
}

int main() {
  DeviceArray<int> values(100), out(1);
  load<<<1, 101>>>(values, out);
  store<<<1, 26>>>(values);
  add<<<1, 4>>>(values, 380);
  waitForKernels();
}
