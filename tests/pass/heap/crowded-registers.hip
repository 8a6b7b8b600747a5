// A kernel with many arguments and many live values, whose threads part and then ask for verdicts:
// its pointer is loaded and lies before its object. No register may change under it.
#include "../../support.h"

constexpr int kThreads = 128, kTerms = 16, kBias = 4096;

struct Factors {
  long of[kTerms];
};

__host__ __device__ inline long mix(const int* values, int thread, const Factors& factors) {
  long terms[kTerms];
#pragma unroll
  for (int i = 0; i < kTerms; ++i) terms[i] = (thread + i) * factors.of[i];
  if (thread % 3 == 0) {
    const int value = values[kBias + thread];
#pragma unroll
    for (int i = 0; i < kTerms; ++i) terms[i] ^= value + factors.of[i];
  } else {
    const int value = values[kBias + kThreads - 1 - thread];
#pragma unroll
    for (int i = 0; i < kTerms; ++i) terms[i] += value * factors.of[kTerms - 1 - i];
  }
  long sum = 0;
#pragma unroll
  for (int i = 0; i < kTerms; ++i) sum += terms[i] ^ values[kBias + (thread + i) % kThreads] * factors.of[i];
  return sum;
}

__global__ void crowded(const int* const* biased, Factors factors, long* sums) {
  sums[threadIdx.x] = mix(*biased, threadIdx.x, factors);
}

int main() {
  int *values, **biased;
  long* sums;
  CHECK(hipMallocManaged(&values, kThreads * sizeof(int)));
  CHECK(hipMallocManaged(&biased, sizeof(int*)));
  CHECK(hipMallocManaged(&sums, kThreads * sizeof(long)));
  Factors factors;
  for (int i = 0; i < kTerms; ++i) factors.of[i] = 0x100000001L * (i + 2) + 7;
  for (int i = 0; i < kThreads; ++i) values[i] = 5 * i + 1;
  *biased = values - kBias;
  crowded<<<1, kThreads>>>(biased, factors, sums);
  CHECK(hipDeviceSynchronize());
  for (int i = 0; i < kThreads; ++i) EXPECT(sums[i] == mix(*biased, i, factors));
  puts("ok");
}
