// Mistakes with locals so small that the optimiser would erase them together with the variable.
// expect: stack-buffer-overflow at=unrolled access=write object-size=16 offset=16 name=corners
// expect: stack-buffer-overflow at=walked access=write object-size=16 offset=16 name=sides
// expect: stack-buffer-overflow at=scalar access=write object-size=4 offset=4 name=only
// expect: stack-buffer-overflow at=chosen access=write object-size=4 offset=4 name=low
// expect: stack-use-after-scope at=scope access=read name=fallback
// expect: stack-use-after-return at=returned access=read
#include "../../support.h"

__global__ void unrolled(int* out) {
  int corners[4];
  for (int i = 0; i <= 4; ++i) corners[i] = out[0] + i;  // <- unrolled
  out[0] = corners[0] + corners[3];
}

__global__ void walked(int* out) {
  int sides[4];
  for (int* side = sides; side <= sides + 4; ++side) *side = out[0];  // <- walked
  out[0] = sides[1];
}

__global__ void scalar(int index, int* out) {
  int only = 1;
  (&only)[index] = 2;  // <- scalar
  out[0] = only;
}

__global__ void chosen(int* out) {
  int low, high;
  bool descending = false;
  int* bound = descending ? &high : &low;
  bound[1] = 2;  // <- chosen
  out[0] += 1;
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
  walked<<<1, 1>>>(out);
  scalar<<<1, 1>>>(1, out);
  chosen<<<1, 1>>>(out);
  scope<<<1, 1>>>(out);
  returned<<<1, 1>>>(out);
  waitForKernels();
}
