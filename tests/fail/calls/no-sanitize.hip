// An exemption covers one function's own accesses, also once inlined: not its caller's, and not its callee's.
// expect: heap-buffer-overflow at=caller access=read offset=28 thread=0,0,0
// expect: heap-buffer-overflow at=callee callers=from-exempt,call access=read offset=32 thread=0,0,0
#include "../../support.h"

__device__ int checkedRead(const int* data, int i) {
  return data[i];  // <- callee
}

__attribute__((no_sanitize("address"))) __device__ __forceinline__ int exemptRead(const int* data, int i) {
  int own = data[i];
  return own + checkedRead(data, i + 2);  // <- from-exempt
}

__global__ void overread(const int* data, int count, int* out) {
  out[0] = exemptRead(data, count);  // <- call
  out[1] = data[count + 1];  // <- caller
}

int main() {
  DeviceArray<int> out(2);
  int* data;
  CHECK(hipMalloc(&data, 6 * sizeof(int)));
  overread<<<1, 1>>>(data, 6, out);
  waitForKernels();
  CHECK(hipFree(data));
}
