// A crowded loop in which a zero from before it fills the halves of pairs that nothing reads.
#include <hip/hip_runtime.h>

struct Factors {
  float of[64];
  unsigned divisors[6];
};

extern "C" __global__ void deadHalf(Factors factors, int rounds, float* out) {
  float sum = threadIdx.x;
#pragma nounroll
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (float factor : factors.of) sum = sum * factor + 1;
    unsigned place = sum;
#pragma unroll
    for (unsigned divisor : factors.divisors) place += __umulhi(place, divisor);
    out[place] = sum;
    __syncthreads();
  }
}
