// Blocks of a pool are objects to code without checks too: by their red zones, by a descriptor's base, or as arguments.
// targets: emulator
// build: -fno-hipsan -g
// expect: heap-buffer-overflow at=padded access=write name=padded object-size=100 offset=100
// expect: heap-buffer-overflow at=tight access=read name=first object-size=256 offset=256 thread=64,0,0
// expect: heap-use-after-free at=stale access=write name=second object-size=256 offset=0
// expect: heap-buffer-overflow at=last access=write name=second object-size=256 offset=256
// expect: heap-buffer-overflow at=under access=read name=first object-size=256 offset=-4
#include "../../../include/hipsan.h"
#include "../../buffers.h"
#include "../../support.h"

__global__ void fill(int* rest, int* values) {
  rest[threadIdx.x] = 1;
  __threadfence();
  values[threadIdx.x] = 1;  // <- padded
}

__global__ void sum(int* values, int* out) {
  *out = __builtin_amdgcn_raw_buffer_load_b32(resource(values, kNoLimit), 4 * threadIdx.x, 0, 0);  // <- tight
}

// It goes from one block to the next, and means to.
__global__ void join(int* first, int* second, int* out) {
  out[threadIdx.x] = threadIdx.x < 64 ? first[threadIdx.x] : second[threadIdx.x - 64];
}

__global__ void append(int* values) {
  values[threadIdx.x] = 1;  // <- last
}

// It lands in the red zone of the block before.
__global__ void previous(int* values, int* out) {
  *out = values[int(threadIdx.x) - 1];  // <- under
}

__global__ void clear(int* values) {
  *values = 0;  // <- stale
}

int* cut(int* pool, int at, int bytes, const char* name) {
  hipsan_mark_allocated(pool + at, bytes, 256);
  hipsan_set_name(pool + at, name);
  return pool + at;
}

int main() {
  DeviceArray<int> pool(1024), out(100);
  int *padded = cut(pool, 64, 100, "padded"), *first = cut(pool, 128, 256, "first"), *second = cut(pool, 192, 256, "second");
  fill<<<1, 26>>>(pool + 512, padded);
  sum<<<1, 65>>>(first, out);
  join<<<1, 100>>>(first, second, out);
  append<<<1, 65>>>(second);
  previous<<<1, 1>>>(first, out);
  waitForKernels();
  hipsan_mark_freed(second, nullptr);
  waitForKernels();
  clear<<<1, 1>>>(second);
  waitForKernels();
}
