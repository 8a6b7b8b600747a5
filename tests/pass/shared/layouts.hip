// Shared memory gives the same results in place, lowered with checks, and lowered without.
// amd-variant: -fhipsan-lds=heap
// amd-variant: -fhipsan-passes=lds
#include "../../support.h"

extern __shared__ int dynamicWords[];
extern __shared__ unsigned char dynamicBytes[];

// Every extern name is the same memory, and it does not overlap the static arrays.
__global__ void aliases(int* out) {
  __shared__ char small[3];
  __shared__ __attribute__((aligned(64))) double wide[70];
  int i = threadIdx.x, mirror = blockDim.x - 1 - i;
  if (i < 3) small[i] = i;
  wide[i] = 1000 * i;
  dynamicWords[i] = i << 8;
  __syncthreads();
  bool aligned = reinterpret_cast<size_t>(&wide[i - i % 8]) % 64 == 0;
  out[i] = aligned ? dynamicBytes[4 * mirror + 1] + small[i % 3] + int(wide[mirror]) : -1;
}

__global__ void intrinsicsAndAtomics(const int* seed, size_t bytes, int* out) {
  __shared__ int counters[4], copy[4];
  if (threadIdx.x == 0) {
    __builtin_memset(counters, 0, bytes);
    __builtin_memcpy(counters + 3, seed, bytes / 4);
  }
  __syncthreads();
  atomicAdd(&counters[0], 1);
  atomicMax(&counters[1], int(threadIdx.x));
  atomicCAS(&counters[2], 0, 9);
  __syncthreads();
  if (threadIdx.x == 0) {
    __builtin_memcpy(copy, counters, bytes);
    __builtin_memcpy(out + 4 * blockIdx.x, copy, bytes);
  }
}

__device__ __noinline__ int valueAt(const int* anywhere, int i) { return anywhere[i]; }

__device__ __noinline__ int reversed(int value) {
  __shared__ int values[70];
  values[threadIdx.x] = value;
  __syncthreads();
  return valueAt(values, blockDim.x - 1 - threadIdx.x);
}

__global__ void firstCaller(int* out) { out[threadIdx.x] = reversed(threadIdx.x); }

// This kernel's own array gives the callee's array another place than it has in firstCaller.
__global__ void secondCaller(const int* global, int* out) {
  __shared__ int own[35];
  int i = threadIdx.x;
  if (i < 35) own[i] = -i;
  __syncthreads();
  out[i] = reversed(valueAt(i % 2 ? own : global, i / 2));
}

int main() {
  DeviceArray<int> numbers(sequence(70)), out(70);
  aliases<<<1, 70, 70 * sizeof(int)>>>(out);
  std::vector<int> got = out.read();
  for (int i = 0; i < 70; ++i) EXPECT(got[i] == 1001 * (69 - i) + i % 3);

  intrinsicsAndAtomics<<<3, 130>>>(numbers + 42, 16, out);
  got = out.read();
  for (int i = 0; i < 12; i += 4) EXPECT(got[i] == 130 && got[i + 1] == 129 && got[i + 2] == 9 && got[i + 3] == 42);

  firstCaller<<<1, 70>>>(out);
  got = out.read();
  for (int i = 0; i < 70; ++i) EXPECT(got[i] == 69 - i);

  secondCaller<<<1, 70>>>(numbers, out);
  got = out.read();
  for (int i = 0; i < 70; ++i) EXPECT(got[69 - i] == (i % 2 ? -(i / 2) : i / 2));
  puts("ok");
}
