// A local whose size is known only at run time, overrun in place and by a callee.
// expect: stack-buffer-overflow at=in-place access=write space=stack object-size=28 offset=28 thread=0,0,0
// expect: stack-buffer-overflow at=in-callee callers=call access=read object-size=28 offset=28 thread=0,0,0
#include "../../support.h"

__device__ __noinline__ int element(const int* values, int index) {
  return values[index];  // <- in-callee
}

__global__ void squares(int count, int* out) {
  int* values = static_cast<int*>(__builtin_alloca(count * sizeof(int)));
  for (int i = 0; i <= count; ++i)
    values[i] = i * i;  // <- in-place
  *out = element(values, count);  // <- call
}

int main() {
  DeviceArray<int> out(1);
  squares<<<1, 1>>>(7, out);
  waitForKernels();
}
