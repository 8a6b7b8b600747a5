// The halves of HIP's pairs are accessed one by one. They keep their order where another access may lie between.
// targets: amd
#include <hip/hip_bf16.h>

#include "../../support.h"

using Pair = __hip_bfloat162;

__global__ void throughLds(const Pair* from, Pair* to) {
  __shared__ Pair tile[4];
  tile[threadIdx.x] = from[threadIdx.x];
  __syncthreads();
  to[threadIdx.x] = tile[3 - threadIdx.x];
}

// The first half that is stored is the second that is loaded.
__global__ void shift(const Pair* from, Pair* to) { *to = *from; }

// AMD's GPUs do not mind that it lies between two multiples of its size.
__global__ void swapUnaligned(int2* pair) {
  int2 own = *pair;
  *pair = make_int2(own.y, own.x);
}

int main() {
  DeviceArray<short> from({1, 2, 3, 4, 5, 6, 7, 8}), to(8);
  auto pairs = [](short* halves) { return reinterpret_cast<Pair*>(halves); };
  throughLds<<<1, 4>>>(pairs(from), pairs(to));
  EXPECT(to.read() == std::vector<short>({7, 8, 5, 6, 3, 4, 1, 2}));
  shift<<<1, 1>>>(pairs(from), pairs(from + 1));
  EXPECT(from.read()[2] == 1);

  DeviceArray<int> words(sequence(3));
  swapUnaligned<<<1, 1>>>(reinterpret_cast<int2*>(words + 1));
  EXPECT(words.read() == std::vector<int>({0, 2, 1}));
  puts("ok");
}
