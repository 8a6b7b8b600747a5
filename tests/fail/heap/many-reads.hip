// One test stands for all these reads. A bad one yields zero, and the others what lies there.
// expect: heap-buffer-overflow access=read size=4 object-size=60 offset=60 thread=1,0,0 count=1
// expect: misaligned-access access=read size=4 thread=1,0,0 at=bytes count=1
// stdout: ok
#include "../../support.h"

__global__ void sumRows(const int* rows, int* sums) {
  int sum = 0;
#pragma unroll
  for (int i = 0; i < 8; ++i) sum += rows[threadIdx.x * 8 + i];  // <- here
  sums[threadIdx.x] = sum;
}

__global__ void sumStrided(const char* bytes, int first, int second, int third, int* sums) {
  const int offsets[] = {first, second, third};
  int sum = 0;
#pragma unroll
  for (int offset : offsets) sum += *reinterpret_cast<const int*>(bytes + offset * threadIdx.x);  // <- bytes
  sums[threadIdx.x] = sum;
}

int main() {
  DeviceArray<int> ones(std::vector<int>(15, 1)), sums(2);
  sumRows<<<1, 2>>>(ones, sums);
  EXPECT(sums.read() == std::vector<int>({8, 7}));
  sumStrided<<<1, 2>>>(reinterpret_cast<const char*>(ones + 0), 4, 10, 12, sums);
  EXPECT(sums.read() == std::vector<int>({3, 2}));
  puts("ok");
}
