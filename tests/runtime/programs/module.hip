#include <hip/hip_runtime.h>

#ifdef OTHER_VERSION
extern "C" {
__device__ unsigned __hipsan_module[64] = {999};
}
#endif

extern "C" __global__ void mark(int* values) { values[threadIdx.x] = 1; }
