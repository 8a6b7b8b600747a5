// Local arrays that are read at an index that varies. `ptx.rs` reads what becomes of them.
#include <hip/hip_runtime.h>

extern "C" __global__ void column(int* out, int a, int b, int c, int d, int e, int f, int row) {
  int cells[3][2] = {{a, b}, {c, d}, {e, f}};
  *out = cells[row][1];
}
