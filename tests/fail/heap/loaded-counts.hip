// Loaded pointers with `int` indices. Each object ends inside an element, and one test serves a block's three pointers.
// expect: heap-buffer-overflow at=second callers=words access=read size=4 thread=19,0,0 offset=76 count=1
// expect: heap-buffer-overflow at=sum callers=doubles access=write size=8 thread=19,0,0 offset=152 count=1
// expect: heap-buffer-overflow at=lane access=read size=4 thread=0,0,0 offset=-4 count=1
// stdout: ok
#include "../../support.h"

constexpr int kThreads = 20;

template <typename T>
__device__ __forceinline__ void add(T* const* table) {
  const T *first = table[0], *second = table[1];
  T* sum = table[2];
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const T left = first[i];
  const T right = second[i];  // <- second
  sum[i] = left + right;  // <- sum
}

__global__ void addWords(int* const* table) {
  add(table);  // <- words
}

__global__ void addDoubles(double* const* table) {
  add(table);  // <- doubles
}

__global__ void shift(int* const* table, int by, int* out) {
  out[threadIdx.x] = table[threadIdx.x % 2 * 2][int(threadIdx.x) - by];  // <- lane
}

// The array numbered `cut` lacks the last byte of its last element.
template <typename T>
std::vector<T*> arrays(int cut) {
  std::vector<T*> all(3);
  for (int which = 0; which < 3; ++which) {
    CHECK(hipMallocManaged(&all[which], kThreads * sizeof(T) - (which == cut)));
    for (int i = 0; i < kThreads - (which == cut); ++i) all[which][i] = i + 1;
  }
  return all;
}

int main() {
  std::vector<int*> words = arrays<int>(1);
  std::vector<double*> doubles = arrays<double>(2);
  DeviceArray<int*> wordTable(words);
  DeviceArray<double*> doubleTable(doubles);
  DeviceArray<int> out(kThreads);
  addWords<<<1, kThreads>>>(wordTable);
  addDoubles<<<1, kThreads>>>(doubleTable);
  shift<<<1, kThreads>>>(wordTable, 1, out);
  std::vector<int> shifted = out.read();
  for (int i = 0; i < kThreads - 1; ++i) EXPECT(words[2][i] == 2 * i + 2 && doubles[2][i] == 2 * i + 2);
  EXPECT(words[2][kThreads - 1] == kThreads);
  for (int i = 0; i < kThreads; ++i) EXPECT(shifted[i] == (i % 2 + 1) * i);
  puts("ok");
}
