// Each block loads its two pointers from tables.
#include "../../support.h"

constexpr int kCount = 70;

__global__ void twice(const int* const* from, int* const* to) {
  const int* source = from[blockIdx.x];
  int* target = to[blockIdx.x];
  target[threadIdx.x] = 2 * source[threadIdx.x];
}

int main() {
  DeviceArray<int> ones(std::vector<int>(kCount, 1)), fives(std::vector<int>(kCount, 5)), twos(kCount), tens(kCount);
  DeviceArray<int*> from(std::vector<int*>{ones, fives}), to(std::vector<int*>{twos, tens});
  twice<<<2, kCount>>>(from, to);
  EXPECT(twos.read() == std::vector<int>(kCount, 2) && tens.read() == std::vector<int>(kCount, 10));
  puts("ok");
}
