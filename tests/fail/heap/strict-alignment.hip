// A 16-byte vector at a multiple of 4 is legal on AMD GPUs, and reported when asked for.
// run: --check align
// expect: misaligned-access access=read size=16 thread=0,0,0
#include "../../support.h"

typedef float Quad __attribute__((vector_size(16)));

__global__ void window(const float* signal, int start, Quad* out) {
  *out = *reinterpret_cast<const Quad*>(signal + start);  // <- here
}

int main() {
  DeviceArray<Quad> out(1);
  float* signal;
  CHECK(hipMalloc(&signal, 16 * sizeof(float)));
  CHECK(hipMemset(signal, 0, 16 * sizeof(float)));
  window<<<1, 1>>>(signal, 4, out);
  window<<<1, 1>>>(signal, 5, out);
  waitForKernels();
  CHECK(hipFree(signal));
}
