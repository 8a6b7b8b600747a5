// Each kind of bad access, in code that was built without checks.
// targets: emulator
// build: -fno-hipsan -g
// expect: heap-buffer-overflow at=put callers=call access=write size=1 object-size=13 offset=13 thread=13,0,0
//   kernel=terminate allocated=text launched=launch count=1
// expect: heap-buffer-overflow at=before access=read size=4 object-size=40 offset=-400000 allocated=table
// expect: heap-buffer-overflow at=count access=atomic size=4 object-size=38 offset=36
// expect: heap-use-after-free at=stale access=read size=8 object-size=16 offset=8 freed=free
// expect: null-dereference at=null access=write thread=0,0,0 count=65536
// expect: wild-access at=wild access=read
#include "../../support.h"

__device__ __noinline__ void put(char* text, int at) {
  text[at] = 0;  // <- put
}

__global__ void terminate(char* text) {
  put(text, threadIdx.x);  // <- call
}

__global__ void lookUp(const int* table, int index, int* out) {
  *out = table[index];  // <- before
}

__global__ void count(int* bins) {
  __hip_atomic_fetch_add(bins + 9, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);  // <- count
}

// The second load only follows from the first.
__global__ void follow(int** rows, int* out) {
  int* row = rows[1];  // <- stale
  *out = row[5];
}

// Its later threads are far from null.
__global__ void fill(int* out) {
  out[blockIdx.x * 256 + threadIdx.x] = 1;  // <- null
}

__global__ void copy(const int* from, int* out) {
  *out = *from;  // <- wild
}

int main() {
  char* text;
  int *table, *bins, **rows;
  CHECK(hipMalloc(&text, 13));  // <- text
  CHECK(hipMalloc(&table, 40));  // <- table
  CHECK(hipMalloc(&bins, 38));
  CHECK(hipMalloc(&rows, 16));
  CHECK(hipFree(rows));  // <- free
  DeviceArray<int> out(1);
  const std::vector<int> onHost(1 << 20);
  terminate<<<1, 14>>>(text);  // <- launch
  lookUp<<<1, 1>>>(table, -100000, out);
  count<<<1, 1>>>(bins);
  follow<<<1, 1>>>(rows, out);
  fill<<<256, 256>>>(nullptr);
  copy<<<1, 1>>>(onHost.data(), out);
  waitForKernels();
}
