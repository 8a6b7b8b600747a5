#include <hip/hip_runtime.h>

extern "C" __global__ void twice(int* values) { values[threadIdx.x] *= 2; }
