// A kernel with many arguments keeps its block and its launch in the lanes of one register. Reports name
// both, before and after a call that changes that register.
// expect: heap-buffer-overflow at=before access=read thread=3,0,0 block=1,2,3 launched=launch count=1
// expect: heap-buffer-overflow at=after access=write thread=5,0,0 block=2,1,4 launched=launch count=1
#include "../../support.h"

constexpr int kThreads = 8, kTerms = 32;

struct Factors {
  int of[kTerms];
};

// All terms are alive at once.
__device__ __noinline__ int scramble(int seed) {
  int terms[kTerms], sum = 0;
#pragma unroll
  for (int i = 0; i < kTerms; ++i) terms[i] = seed = seed * seed + i;
#pragma unroll
  for (int i = 0; i < kTerms; ++i) sum += terms[i] ^ seed;
  return sum;
}

__device__ bool isAt(unsigned thread, unsigned x, unsigned y, unsigned z) {
  return threadIdx.x == thread && blockIdx.x == x && blockIdx.y == y && blockIdx.z == z;
}

__global__ void crowded(const int* in, Factors factors, int* out) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  int value = in[isAt(3, 1, 2, 3) ? kThreads : threadIdx.x];  // <- before
#pragma unroll
  for (int factor : factors.of) value = value * factor + 1;
  value = scramble(value);
  out[isAt(5, 2, 1, 4) ? 60 * kThreads : block * kThreads + threadIdx.x] = value;  // <- after
}

int main() {
  int *in, *out;
  CHECK(hipMalloc(&in, kThreads * sizeof(int)));
  CHECK(hipMalloc(&out, 60 * kThreads * sizeof(int)));
  CHECK(hipMemset(in, 1, kThreads * sizeof(int)));
  crowded<<<dim3(3, 4, 5), kThreads>>>(in, Factors{}, out);  // <- launch
  CHECK(hipDeviceSynchronize());
}
