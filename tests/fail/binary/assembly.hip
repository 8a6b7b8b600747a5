// Assembly in a checked kernel reads before its array. The accesses around it are judged by their own checks, and only once.
// targets: emulator
// run: --require-checked
// expect: heap-buffer-overflow at=assembly access=read size=4 object-size=400 offset=-4 thread=0,0,0 count=1
// expect: heap-buffer-overflow at=store access=write size=4 object-size=124 offset=124 thread=31,0,0 count=1
#include "../../support.h"

__global__ void shift(int* values, int* out) {
  int value;
  asm volatile("global_load_dword %0, %1, off\ns_waitcnt vmcnt(0)" : "=v"(value) : "v"(values - 1 + threadIdx.x));  // <- assembly
  out[threadIdx.x] = value;  // <- store
}

int main() {
  DeviceArray<int> values(100), out(31);
  shift<<<1, 32>>>(values, out);
  waitForKernels();
}
