// One test before unrolled code stands for all its strided reads. It must see what lies between the ends.
// expect: misaligned-access access=read size=4 thread=0,0,0 count=4
// expect: heap-buffer-overflow access=read size=1 thread=0,0,0 at=wraps count=2
// stdout: ok
#include "../../support.h"

__global__ void sumColumn(const char* bytes, int first, int stride, int* sum) {
  int total = 0;
#pragma unroll
  for (int row = 0; row < 9; ++row) total += *reinterpret_cast<const int*>(bytes + (first + row) * stride);  // <- here
  *sum = total;
}

__global__ void sumBytes(const char* bytes, unsigned first, unsigned stride, int* sum) {
  int total = 0;
#pragma unroll
  for (unsigned row = 0; row < 5; ++row) total += bytes[(first + row) * stride];  // <- wraps
  *sum = total;
}

int main() {
  DeviceArray<char> ones(std::vector<char>(64, 1));
  DeviceArray<int> sum(1);
  sumColumn<<<1, 1>>>(ones, 0, 4, sum);
  EXPECT(sum.read()[0] == 9 * 0x01010101);
  sumColumn<<<1, 1>>>(ones + 32, 0, -4, sum);
  EXPECT(sum.read()[0] == 9 * 0x01010101);
  sumColumn<<<1, 1>>>(ones, 0, 6, sum);
  EXPECT(sum.read()[0] == 5 * 0x01010101);
  // Every other index wraps back into the array.
  sumBytes<<<1, 1>>>(ones, 0, 0x80000001, sum);
  EXPECT(sum.read()[0] == 3);
  puts("ok");
}
