// Loads straight into LDS leave their source and their destination, and so does a transposing load.
// targets: amd
// only-on: gfx950
// expect: heap-buffer-overflow at=source access=read size=4 object-size=256 offset=256 thread=63,0,0
// expect: heap-buffer-overflow at=buffer access=read size=16 object-size=256 offset=256 thread=16,0,0
// expect: shared-buffer-overflow at=destination access=write size=4 name=tile object-size=256 offset=256 thread=63,0,0
// expect: shared-buffer-overflow at=transposed access=read size=8 name=tile object-size=504 offset=504 thread=63,0,0
#include "../../buffers.h"
#include "../../support.h"

#define IN_LDS(type, pointer) ((__attribute__((address_space(3))) type*)(pointer))
using Pair = int __attribute__((ext_vector_type(2)));

__global__ void stage(int* values, int shift, int* out) {
  __shared__ int tile[64], rows[4 * 17];
#ifdef __gfx950__
  __builtin_amdgcn_global_load_lds(values + threadIdx.x + shift, IN_LDS(void, tile), 4, 0, 0);  // <- source
  // Only the first lane's destination counts.
  __builtin_amdgcn_global_load_lds(values + threadIdx.x, IN_LDS(void, tile + shift + threadIdx.x), 4, 0, 0);  // <- destination
  if (threadIdx.x < 17)
    __builtin_amdgcn_raw_ptr_buffer_load_lds(resource(values, kNoLimit), IN_LDS(void, rows), 16, 16 * threadIdx.x, 0, 0, 0);  // <- buffer
#endif
  __syncthreads();
  *out = tile[threadIdx.x] + rows[threadIdx.x];
}

__global__ void transpose(int* out) {
  __shared__ Pair tile[63];
  tile[threadIdx.x % 63] = threadIdx.x;
  __syncthreads();
#ifdef __gfx950__
  *out = __builtin_amdgcn_ds_read_tr8_b64_v2i32(IN_LDS(Pair, tile + threadIdx.x))[0];  // <- transposed
#endif
}

int main() {
  DeviceArray<int> values(64), out(1);
  stage<<<1, 64>>>(values, 1, out);
  transpose<<<1, 64>>>(out);
  waitForKernels();
}
