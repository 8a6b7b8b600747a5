// Of three neighbours, the last lane's third is out of bounds. It alone is skipped, whatever its type and its memory.
// Each array is followed by other data, so a read that was made would not give zero.
// expect: heap-buffer-overflow at=read callers=bytes access=read size=1 thread=19,0,0 count=5
// expect: heap-buffer-overflow at=write callers=bytes access=write size=1 thread=19,0,0 count=5
// expect: shared-buffer-overflow at=read callers=tile access=read size=8 count=1
// expect: shared-buffer-overflow at=write callers=tile access=write size=8 count=1
// stdout: ok
// targets: amd
#include <hipsan.h>

#include <cstring>

#include "../../support.h"

// The array has an element less than all threads need.
constexpr int kThreads = 20, kCount = 3 * kThreads - 1;

using Vector = int __attribute__((vector_size(32), aligned(16)));

template <typename T>
__device__ __forceinline__ void rotate(T* values) {
  T* own = values + 3 * threadIdx.x;
  T first = own[0], second = own[1];
  T third = own[2];  // <- read
  own[0] = third;
  own[1] = first;
  own[2] = second;  // <- write
}

__global__ void inGlobalMemory(char* bytes, short* halves, int* words, long* doubles, Vector* vectors) {
  rotate(bytes);  // <- bytes
  rotate(halves);
  rotate(words);
  rotate(doubles);
  rotate(vectors);
}

__global__ void inLds(long* values) {
  __shared__ long tile[kCount], after[kCount];
  for (int i = threadIdx.x; i < kCount; i += kThreads) tile[i] = values[i], after[i] = -1;
  __syncthreads();
  rotate(tile);  // <- tile
  __syncthreads();
  for (int i = threadIdx.x; i < kCount; i += kThreads) values[i] = tile[i] & after[(i + 1) % kCount];
}

// Every byte of element i is i + 1. One more element lies in the red zone.
template <int kSize>
struct Block {
  static constexpr int kBytes = kCount * kSize;
  DeviceArray<char> pool{contents()};

  Block() { hipsan_mark_allocated(pool, kBytes, kBytes + kSize); }
  static std::vector<char> contents() {
    std::vector<char> all(kBytes + kSize);
    for (size_t at = 0; at < all.size(); ++at) all[at] = at / kSize + 1;
    return all;
  }
  template <typename T>
  operator T*() {
    return reinterpret_cast<T*>(static_cast<char*>(pool));
  }
  bool isRotated() {
    hipsan_mark_allocated(pool, kBytes + kSize, kBytes + kSize);
    std::vector<char> expected = contents();
    for (int at = 0; at < kBytes; ++at) expected[at] += at / kSize % 3 == 0 ? 2 : -1;
    std::memset(&expected[(kCount - 2) * kSize], 0, kSize);
    return pool.read() == expected;
  }
};

int main() {
  Block<1> bytes;
  Block<2> halves;
  Block<4> words;
  Block<8> doubles, tile;
  Block<32> vectors;
  inGlobalMemory<<<1, kThreads>>>(bytes, halves, words, doubles, vectors);
  inLds<<<1, kThreads>>>(tile);
  CHECK(hipDeviceSynchronize());
  EXPECT(bytes.isRotated() && halves.isRotated() && words.isRotated());
  EXPECT(doubles.isRotated() && vectors.isRotated() && tile.isRotated());
  puts("ok");
}
