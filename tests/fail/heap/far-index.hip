// One index is negative. Another jumps over the red zone into a live allocation, and is not held back.
// expect: heap-buffer-overflow at=before access=read object-size=124 offset=-4 thread=0,0,0 allocated=ledger
// expect: heap-buffer-overflow at=jump access=write object-size=124 thread=0,0,0 allocated=ledger
// golden: mask-distances
// stdout: the store was made
#include <cstdint>

#include "../../support.h"

__global__ void carryOver(const int* ledger, int* out) {
  int day = threadIdx.x;
  out[day] = ledger[day - 1];  // <- before
}

__global__ void post(int* ledger, long long day) {
  ledger[day] = -1;  // <- jump
}

int main() {
  int* ledger;
  CHECK(hipMalloc(&ledger, 31 * sizeof(int)));  // <- ledger
  CHECK(hipMemset(ledger, 0, 31 * sizeof(int)));
  DeviceArray<int> out(32), other(sequence(32));
  carryOver<<<1, 32>>>(ledger, out);
  int* target = other + 5;
  post<<<1, 1>>>(ledger, (reinterpret_cast<intptr_t>(target) - reinterpret_cast<intptr_t>(ledger)) / 4);
  if (other.read()[5] == -1) puts("the store was made");
  CHECK(hipFree(ledger));
}
