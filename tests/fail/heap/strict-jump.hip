// An index leads from inside one allocation into the middle of another, which a biased pointer could too.
// run: --strict
// expect: heap-buffer-overflow access=write object-size=128 thread=0,0,0
// golden: mask-distances
#include <cstdint>

#include "../../support.h"

__global__ void meant(int* accounts, long long index) { accounts[index] = 1; }

__global__ void stray(int* accounts, long long index) {
  accounts[index] = 1;  // <- here
}

int main() {
  DeviceArray<int> accounts(32), other(32);
  int* second = accounts + 1;
  long long distance = (reinterpret_cast<intptr_t>(&other[0]) - reinterpret_cast<intptr_t>(second)) / 4;
  meant<<<1, 1>>>(second, distance);
  stray<<<1, 1>>>(second, distance + 3);
  waitForKernels();
}
