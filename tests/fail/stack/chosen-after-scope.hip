// A pointer is either into an argument or to a local array. It is used within the array's scope, and once after it.
// expect: stack-use-after-scope access=read name=zeros thread=1,0,0 count=1
#include "../../support.h"

__global__ void padded(const int* rows, int count, int* out) {
  const int* source;
  {
    int zeros[4] = {0, 0, 0, count};
    source = int(threadIdx.x) < count ? rows : zeros;
    out[threadIdx.x] = source[count % 4];
  }
  out[threadIdx.x + 2] = source[count % 3];  // <- here
}

int main() {
  DeviceArray<int> rows(4), out(4);
  padded<<<1, 2>>>(rows, 1, out);
  CHECK(hipDeviceSynchronize());
}
