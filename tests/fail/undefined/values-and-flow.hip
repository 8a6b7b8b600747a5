// An index, a bool and an enum that their types do not allow, and two functions that end where they must not.
// build: -fsanitize=undefined -Wno-return-type
// expect: undefined-behavior at=index check=array-bounds
// expect: undefined-behavior at=bool check=bool
// expect: undefined-behavior at=enum check=enum
// expect: undefined-behavior at=return callers=sign check=return
// expect: undefined-behavior at=unreachable callers=width check=unreachable
#include "../../support.h"

enum Mode { OFF, LOW, HIGH };

__device__ int sign(int value) {
  if (value < 0) return -1;
  if (value > 0) return 1;  // <- return
}

__device__ int width(int kind) {
  if (kind > 3) __builtin_unreachable();  // <- unreachable
  return 1 << kind;
}

__global__ void read(const int* raw, int* out) {
  int weights[4] = {1, 2, 3, 4};
  out[0] = weights[raw[0]];  // <- index
  out[1] = *(const bool*)&raw[0];  // <- bool
  out[2] = *(const Mode*)&raw[0];  // <- enum
  out[3] = sign(raw[1]);  // <- sign
  out[4] = width(raw[0]);  // <- width
}

int main() {
  DeviceArray<int> raw({4, 0}), out(5);
  read<<<1, 1>>>(raw, out);
  waitForKernels();
}
