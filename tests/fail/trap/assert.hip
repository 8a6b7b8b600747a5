// A failed assertion in a callee is reported with its expression, after an earlier finding of the same kernel.
// expect: heap-buffer-overflow at=overflow access=read offset=16 thread=4,0,0
// expect: assertion-failure callers=call message="divisor != 0" thread=2,0,0
#include <cassert>

#include "../../support.h"

__device__ __noinline__ int divide(int dividend, int divisor) {
  assert(divisor != 0);  // <- here
  return dividend / divisor;
}

__global__ void ratios(const int* dividends, int pole, int* out) {
  int i = threadIdx.x;
  out[i] = dividends[i];  // <- overflow
  __syncthreads();
  out[i] = divide(out[i], i - pole);  // <- call
}

int main() {
  int *dividends, *out;
  CHECK(hipMalloc(&dividends, 4 * sizeof(int)));
  CHECK(hipMemset(dividends, 1, 4 * sizeof(int)));
  CHECK(hipMalloc(&out, 5 * sizeof(int)));
  ratios<<<1, 5>>>(dividends, 2, out);
  (void)hipDeviceSynchronize();
}
