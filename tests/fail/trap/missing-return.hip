// A function lacks its `return`. With optimisation, no code is left from there on.
// targets: amd
// build: -Wno-return-type
// expect: trap thread=0,0,0 kernel=publish callers=call
#include "../../support.h"

__device__ __noinline__ int raise(volatile int* flag) { *flag = 1; }  // <- here

__global__ void publish(volatile int* flag) {
  raise(flag);  // <- call
}

int main() {
  DeviceArray<int> flag(1);
  publish<<<1, 1>>>(flag);
  waitForKernels();
}
