// Arrays that are used with one index share a test, and pointers that are loaded together share a lookup.
// Each array is still held to its own bounds.
// expect: heap-buffer-overflow at=first access=read object-size=98 offset=98 thread=49,0,0 count=1
// expect: heap-buffer-overflow at=second access=read object-size=400 offset=400 thread=49,0,0 count=1
// expect: heap-buffer-overflow at=swept access=read object-size=1998 offset=1998 count=1
// expect: heap-buffer-overflow at=loaded access=read object-size=200 offset=200 thread=49,0,0 count=1
// stdout: ok
#include "../../support.h"

constexpr int kThreads = 50, kMany = 1000;

__global__ void add(const short* small, const long* large, int* sums) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  int sum = small[i];  // <- first
  sum += large[i];     // <- second
  sums[i] = sum;
}

__global__ void addAll(int n, const short* small, const int* other, int* sums) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) {
    int sum = small[i];  // <- swept
    sums[i] = sum + other[i];
  }
}

// No cache knows a pointer that a kernel has made.
__global__ void advance(int** row) { ++*row; }

__global__ void addRows(int* const* rows) {
  int *first = rows[0], *second = rows[1], *sums = rows[2];
  int sum = first[threadIdx.x];
  sum += second[threadIdx.x];  // <- loaded
  sums[threadIdx.x] = sum;
}

int main() {
  DeviceArray<short> fewSmall(std::vector<short>(kThreads - 1, 1)), manySmall(std::vector<short>(kMany - 1, 1));
  DeviceArray<long> large(std::vector<long>(kThreads, 10));
  DeviceArray<int> sums(kThreads), tens(std::vector<int>(kMany, 10)), manySums(kMany), ones(std::vector<int>(kThreads, 1));
  auto allBut = [](int count, int at, int value) {
    std::vector<int> all(count, 11);
    all[at] = value;
    return all;
  };

  add<<<1, kThreads>>>(fewSmall, large, sums);
  EXPECT(sums.read() == allBut(kThreads, kThreads - 1, 10));
  add<<<1, kThreads>>>(manySmall, large + 1, sums);
  EXPECT(sums.read() == allBut(kThreads, kThreads - 1, 1));
  addAll<<<1, kThreads>>>(kMany, manySmall, tens, manySums);
  EXPECT(manySums.read() == allBut(kMany, kMany - 1, 10));

  DeviceArray<int*> rows(std::vector<int*>{tens, ones, sums});
  advance<<<1, 1>>>(rows + 1);
  addRows<<<1, kThreads>>>(rows);
  EXPECT(sums.read() == allBut(kThreads, kThreads - 1, 10));
  puts("ok");
}
