// A transposing load of a matrix with a row too few. It needs all lanes, and the good ones get their values.
// targets: amd
// only-on: gfx1201
// stdout: first 7
// expect: heap-buffer-overflow access=read size=8 object-size=248 offset=248 thread=31,0,0 count=1
#include "../../support.h"

using Pair = int __attribute__((ext_vector_type(2)));

__global__ void transpose(Pair* matrix, int* out) {
#ifdef __gfx1201__
  auto* row = (__attribute__((address_space(1))) Pair*)(matrix + threadIdx.x);
  out[threadIdx.x] = __builtin_amdgcn_global_load_tr_b64_v2i32(row)[0] & 0xff;  // <- here
#endif
}

int main() {
  DeviceArray<Pair> matrix(std::vector<Pair>(31, Pair{7, 7}));
  DeviceArray<int> out(32);
  transpose<<<1, 32>>>(matrix, out);
  printf("first %d\n", out.read()[0]);
}
