// Every form of access is checked over its whole width, and the run goes on after each bad one.
// expect: heap-buffer-overflow at=vector access=read size=16 object-size=40 offset=32 thread=2,0,0
// expect: heap-buffer-overflow at=first-add access=atomic size=4 offset=40 thread=0,0,0
// expect: heap-buffer-overflow at=second-add access=atomic size=4 offset=44 thread=0,0,0
// expect: heap-buffer-overflow at=exchange access=atomic size=4 offset=48 thread=0,0,0
// expect: heap-buffer-overflow at=fill access=write size=41 offset=0 thread=0,0,0
// expect: heap-buffer-overflow at=copy-from access=read size=44 offset=0 thread=0,0,0
// expect: heap-buffer-overflow at=copy-to access=write size=44 offset=0 thread=0,0,0
#include "../../support.h"

typedef int Quad __attribute__((vector_size(16)));

__global__ void loadQuads(const Quad* in, Quad* out) {
  Quad quad = in[threadIdx.x];  // <- vector
  out[threadIdx.x] = quad + quad;
}

__global__ void update(int* words, int count) {
  atomicAdd(&words[count], 1);  // <- first-add
  atomicAdd(&words[count + 1], 1);  // <- second-add
  atomicCAS(&words[count + 2], 0, 1);  // <- exchange
}

__global__ void fill(int* words, size_t bytes) {
  __builtin_memset(words, 0, bytes);  // <- fill
}

__global__ void copyOut(const int* words, Quad* large, size_t bytes) {
  __builtin_memcpy(large, words, bytes);  // <- copy-from
}

__global__ void copyIn(int* words, const Quad* large, size_t bytes) {
  __builtin_memcpy(words, large, bytes);  // <- copy-to
}

int main() {
  DeviceArray<Quad> large(4);
  int* words;
  CHECK(hipMalloc(&words, 10 * sizeof(int)));
  CHECK(hipMemset(words, 0, 10 * sizeof(int)));
  loadQuads<<<1, 3>>>(reinterpret_cast<Quad*>(words), large);
  update<<<1, 1>>>(words, 10);
  fill<<<1, 1>>>(words, 41);
  copyOut<<<1, 1>>>(words, large, 44);
  copyIn<<<1, 1>>>(words, large, 44);
  waitForKernels();
  CHECK(hipFree(words));
}
