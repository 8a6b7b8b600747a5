// Pointers that belong to no object, or are not aligned for their use.
// expect: null-dereference at=null access=write size=4 thread=0,0,0
// expect: wild-access at=wild access=read size=4 thread=0,0,0
// expect: misaligned-access at=odd access=write size=4 thread=0,0,0
// expect: misaligned-access at=atomic access=atomic size=8 thread=0,0,0
#include "../../support.h"

struct Status {
  int code, detail;
};

__global__ void setDetail(Status* status) {
  status->detail = 7;  // <- null
}

__global__ void fetch(const int* from, int* to) {
  *to = *from;  // <- wild
}

__global__ void stamp(char* bytes, int at) {
  *reinterpret_cast<int*>(bytes + at) = 1;  // <- odd
}

__global__ void tally(char* bytes, int at) {
  atomicAdd(reinterpret_cast<unsigned long long*>(bytes + at), 1ull);  // <- atomic
}

int main() {
  DeviceArray<int> out(1);
  char* bytes;
  CHECK(hipMalloc(&bytes, 32));
  setDetail<<<1, 1>>>(nullptr);
  fetch<<<1, 1>>>(reinterpret_cast<const int*>(0x123456789000), out);
  stamp<<<1, 1>>>(bytes, 1);
  tally<<<1, 1>>>(bytes, 4);
  waitForKernels();
  CHECK(hipFree(bytes));
}
