// A callee overruns its caller's local: once directly, once from the bottom of a recursion.
// expect: stack-buffer-overflow at=digit callers=format access=write name=digits object-size=4 offset=4
//   thread=1,0,0 declared=digits
// expect: stack-buffer-overflow at=step callers=descend,descend,descend,start access=write name=trail
//   object-size=12 offset=12 thread=0,0,0 declared=trail
#include "../../support.h"

__device__ __noinline__ int toDecimal(int number, char* text) {
  int length = 0;
  do {
    text[length++] = '0' + number % 10;  // <- digit
    number /= 10;
  } while (number);
  return length;
}

__global__ void leadingDigit(int first, int* out) {
  char digits[4];  // <- digits
  int length = toDecimal(first + threadIdx.x, digits);  // <- format
  out[threadIdx.x] = length + digits[0];
}

__device__ __noinline__ int halve(int number, int* trail, int depth) {
  trail[depth] = number;  // <- step
  if (number == 1) return 0;
  int below = halve(number / 2, trail, depth + 1);  // <- descend
  return below * below + trail[depth];
}

__global__ void halvings(int number, int* out) {
  int trail[3];  // <- trail
  *out = halve(number, trail, 0);  // <- start
}

int main() {
  CHECK(hipDeviceSetLimit(hipLimitStackSize, 8192));
  DeviceArray<int> out(2);
  leadingDigit<<<1, 2>>>(9999, out);
  halvings<<<1, 1>>>(8, out);
  waitForKernels();
}
