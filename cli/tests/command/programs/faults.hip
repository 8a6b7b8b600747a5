// Makes a wild access, or with an argument traps. It is meant to be built without checks.
#include <hip/hip_runtime.h>

__global__ void poke(int* nowhere, bool traps) {
  if (blockIdx.x != 1 || threadIdx.x != 70) return;
  if (traps) __builtin_trap();
  *nowhere = 1;
}

int main(int argc, char**) {
  poke<<<2, 128>>>(reinterpret_cast<int*>(0x123450), argc > 1);
  return hipDeviceSynchronize();
}
