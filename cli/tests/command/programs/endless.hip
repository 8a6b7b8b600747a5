// Makes one error, and then never ends.
#include <hip/hip_runtime.h>

__global__ void spin(volatile int* flags) {
  if (threadIdx.x == 0) flags[2] = 1;
  while (flags[0] == 0) {}
}

int main() {
  int* flags;
  if (hipMalloc(&flags, 2 * sizeof(int)) || hipMemset(flags, 0, 2 * sizeof(int))) return 3;
  printf("launching\n");
  spin<<<1, 128>>>(flags);
  return hipDeviceSynchronize();
}
