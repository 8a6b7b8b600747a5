// Pointers to locals outlive a loop's body and a function.
// expect: stack-use-after-scope at=after-scope access=read name=candidate object-size=8 offset=4
//   thread=0,0,0 declared=candidate
// expect: stack-use-after-return at=after-return access=write thread=0,0,0
#include "../../support.h"

struct Point {
  int x, y;
};

__device__ __noinline__ bool place(Point* point, int step) {
  *point = {step, step * step};
  return point->y < 10;
}

__global__ void lastInRange(int steps, int* out) {
  const Point* best = nullptr;
  for (int step = 0; step < steps; ++step) {
    Point candidate;  // <- candidate
    if (place(&candidate, step)) best = &candidate;
  }
  *out = best->y;  // <- after-scope
}

__device__ __noinline__ void openCursor(Point** cursor, int step) {
  Point origin;
  place(&origin, step);
  *cursor = &origin;
}

__global__ void moveCursor(int step) {
  Point* cursor;
  openCursor(&cursor, step);
  static_cast<volatile Point*>(cursor)->x = step;  // <- after-return
}

int main() {
  DeviceArray<int> out(1);
  lastInRange<<<1, 1>>>(3, out);
  moveCursor<<<1, 1>>>(2);
  waitForKernels();
}
