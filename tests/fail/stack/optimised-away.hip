// Mistakes with locals so small that the optimiser would erase them together with the variable.
// expect: stack-buffer-overflow at=unrolled access=write object-size=16 offset=16 name=corners
// expect: stack-use-after-scope at=scope access=read name=fallback
// expect: stack-use-after-return at=returned access=read
#include "../../support.h"

__global__ void unrolled(int* out) {
  int corners[4];
  for (int i = 0; i <= 4; ++i) corners[i] = out[0] + i;  // <- unrolled
  out[0] = corners[0] + corners[3];
}

__global__ void scope(int* out) {
  int* chosen;
  {
    int fallback = out[0] + 1;
    chosen = &fallback;
  }
  out[0] = *chosen;  // <- scope
}

__device__ const int* pairOf(int first) {
  int pair[2] = {first, first + 1};
  const int* start = pair;
  return start;
}

__global__ void returned(int* out) {
  out[0] = pairOf(out[0])[1];  // <- returned
}

int main() {
  DeviceArray<int> out(1);
  unrolled<<<1, 1>>>(out);
  scope<<<1, 1>>>(out);
  returned<<<1, 1>>>(out);
  waitForKernels();
}
