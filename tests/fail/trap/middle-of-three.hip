// The optimiser would merge these traps. Output that was still buffered survives HIP's abort.
// expect: trap thread=5,1,0 block=2,0,0 kernel=validate launched=launch
// stdout: validating
#include "../../support.h"

__global__ void validate(int tooSmall, int reserved, int tooLarge, int* out) {
  int id = 100 * blockIdx.x + 10 * threadIdx.y + threadIdx.x;
  if (id == tooSmall)
    __builtin_trap();
  if (id == reserved)
    __builtin_trap();  // <- here
  if (id == tooLarge)
    __builtin_trap();
  out[id] = 1;
}

int main() {
  int* out;
  CHECK(hipMalloc(&out, 400 * sizeof(int)));
  printf("validating\n");
  validate<<<4, dim3(8, 2)>>>(-1, 215, 1000, out);  // <- launch
  (void)hipDeviceSynchronize();
}
