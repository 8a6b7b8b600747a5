// Each block calls one of three functions, as rocPRIM's histograms do. A checked callee leaves few scalar
// registers alone, so what only the other calls need must not be held across it.
#include "../../support.h"

constexpr int kThreads = 64, kItems = 32, kFull = kItems * kThreads;

template <int kFactor>
static __device__ __noinline__ void addUp(const int* in, int count, int shift, int* out) {
  int items[kItems];
#pragma unroll
  for (int k = 0; k < kItems; ++k) items[k] = k * kThreads + threadIdx.x < count ? in[k * kThreads + threadIdx.x] : 0;
#pragma unroll
  for (int k = 0; k < kItems; ++k)
    if (k * kThreads + threadIdx.x < count) atomicAdd(&out[(items[k] >> shift) % 4], kFactor + blockIdx.y + blockDim.z);
}

__global__ void count(const int* in, int length, int fullBlocks, int shift, int* out) {
  const int* own = in + blockIdx.x * kFull;
  if (blockIdx.x >= fullBlocks) addUp<0>(own, length - fullBlocks * kFull, shift, out);
  else if (shift == 0) addUp<1>(own, kFull, 0, out);
  else addUp<2>(own, kFull, shift, out);
}

int main() {
  constexpr int kLength = kFull + 100;
  std::vector<int> values(kLength);
  for (int i = 0; i < kLength; ++i) values[i] = i * 7 % 23;
  DeviceArray<int> in(values);
  for (int shift : {0, 1}) {
    std::vector<int> expected(4);
    DeviceArray<int> out(expected);
    count<<<2, kThreads>>>(in, kLength, 1, shift, out);
    for (int i = 0; i < kLength; ++i) expected[(values[i] >> shift) % 4] += i < kFull ? 2 + shift : 1;
    EXPECT(out.read() == expected);
  }
  puts("ok");
}
