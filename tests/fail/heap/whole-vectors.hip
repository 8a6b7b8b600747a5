// Each array ends inside its last element. A vector is one access at every level, and an unrolled loop is several.
// expect: heap-buffer-overflow at=vector access=read size=16 offset=48 object-size=60 thread=3,0,0
// expect: heap-buffer-overflow at=pair access=write size=8 offset=56 object-size=60 thread=7,0,0
// expect: heap-buffer-overflow at=loop access=read size=4 offset=60 object-size=60 thread=3,0,0
// stdout: ok
#include "../../support.h"

struct alignas(16) Four {
  int a, b, c, d;
};

struct alignas(8) Two {
  int a, b;
};

__global__ void sumVectors(const Four* values, int* sums) {
  Four own = values[threadIdx.x];  // <- vector
  sums[threadIdx.x] = own.a + 10 * own.b + 100 * own.c + 1000 * own.d;
}

__global__ void storePairs(Two* pairs) {
  Two own = {int(threadIdx.x), int(2 * threadIdx.x)};
  pairs[threadIdx.x] = own;  // <- pair
}

__global__ void sumUnrolled(const int* values, int* sums) {
  int sum = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) sum += values[4 * threadIdx.x + i];  // <- loop
  sums[threadIdx.x] = sum;
}

int main() {
  DeviceArray<int> values(sequence(15)), sums(4);
  sumVectors<<<1, 4>>>(reinterpret_cast<Four*>(static_cast<int*>(values)), sums);
  EXPECT(sums.read()[0] == 3210 && sums.read()[2] == 8 + 90 + 1000 + 11000);
  sumUnrolled<<<1, 4>>>(values, sums);
  EXPECT(sums.read()[3] == 12 + 13 + 14);
  storePairs<<<1, 8>>>(reinterpret_cast<Two*>(static_cast<int*>(values)));
  EXPECT(values.read()[12] == 6 && values.read()[13] == 12 && values.read()[14] == 14);
  puts("ok");
}
