// Atomics on bits and bytes whose neighbours are unwritten, or another wave's. And a host that writes what looks like fill.
// targets: amd
// run: --check race,init,sync
#include <cstring>

#include "../../support.h"

#define UPDATE(operation, ...) __hip_atomic_##operation(__VA_ARGS__, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)

template <typename T>
T* fresh(int count) {
  T* pointer;
  CHECK(hipMalloc(&pointer, count * sizeof(T)));
  return pointer;
}

// Leaves 1, if two threads do it.
template <typename T>
__device__ void everyUpdate(T* cell) {
  UPDATE(fetch_add, cell, T(3));
  __syncthreads();
  UPDATE(fetch_max, cell, T(9));
  __syncthreads();
  UPDATE(fetch_sub, cell, T(1));
  __syncthreads();
  UPDATE(fetch_or, cell, T(8));
  UPDATE(fetch_xor, cell, T(2));
  __syncthreads();
  UPDATE(fetch_and, cell, T(13));
  __syncthreads();
  T expected = 13;
  __hip_atomic_compare_exchange_strong(cell, &expected, T(1), __ATOMIC_RELAXED, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  __syncthreads();
}

template <typename T>
__global__ void updateOne(T* cells, int index, int* out) {
  __shared__ T staged[4];
  UPDATE(exchange, &cells[index], T(0));
  staged[index] = 0;
  __syncthreads();
  everyUpdate(&cells[index]);
  everyUpdate(&staged[index]);
  *out = 10 * cells[index] + staged[index];
}

__global__ void besideAStore(char* pair, int second) {
  if (blockIdx.x == 0) pair[0] = 1;
  if (blockIdx.x == 1) pair[second] = 0, UPDATE(fetch_add, &pair[second], char(2));
}

// As libraries write it by hand.
__global__ void addToHalf(unsigned* word, int shift) {
  unsigned old = *word, assumed;
  do {
    assumed = old;
    const unsigned sum = (assumed >> shift & 0xffff) + 1;
    old = atomicCAS(word, assumed, (assumed & ~(0xffffu << shift)) | (sum & 0xffff) << shift);
  } while (old != assumed);
}

__global__ void markOdd(unsigned long long* mask) {
  const auto bit = 1ull << threadIdx.x;
  threadIdx.x % 2 ? atomicOr(mask, bit) : atomicAnd(mask, ~bit);
}

__global__ void countMarked(const unsigned long long* mask, int bits, int* out) {
  *out = __popcll(*mask) - __popcll(*mask >> bits);
}

__global__ void sumBytes(const unsigned* words, const unsigned char* last, int* out) { *out = words[0] % 1000 + *last; }

int main() {
  DeviceArray<int> out(1);
  for (int index : {0, 1, 2}) {
    updateOne<<<1, 2>>>(fresh<char>(index + 1), index, out);
    EXPECT(out.read()[0] == 11);
    updateOne<<<1, 2>>>(fresh<unsigned short>(index + 1), index, out);
    EXPECT(out.read()[0] == 11);
  }
  besideAStore<<<2, 1>>>(fresh<char>(2), 1);

  for (int half : {0, 1}) {
    unsigned short *halves = fresh<unsigned short>(2), sum;
    CHECK(hipMemset(halves + half, 0, sizeof sum));
    addToHalf<<<2, 70>>>((unsigned*)halves, 16 * half);
    CHECK(hipMemcpy(&sum, halves + half, sizeof sum, hipMemcpyDeviceToHost));
    EXPECT(sum == 140);
  }

  auto* mask = fresh<unsigned long long>(1);
  markOdd<<<1, 37>>>(mask);
  countMarked<<<1, 1>>>(mask, 37, out);
  EXPECT(out.read()[0] == 18);

  for (int size : {8, 4 << 20}) {
    auto* bytes = fresh<unsigned char>(size);
    memset(bytes, 0xbe, 5);
    sumBytes<<<1, 1>>>((unsigned*)bytes, bytes + 4, out);
    EXPECT(out.read()[0] == 0xbebebebe % 1000 + 0xbe);
  }
  puts("ok");
}
