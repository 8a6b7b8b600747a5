// Kernels in which nothing can go wrong, and one whose block size is found on two paths.
#include <hip/hip_runtime.h>

__device__ int result;

#ifdef SAFE
extern "C" __global__ void guarded() {
  __shared__ int tile[64];
  const int t = threadIdx.x;
  if (t < 64) tile[t] = t;
  __syncthreads();
  if (t >= 8 && t < 72) result = tile[t - 8];
}

extern "C" __global__ void chosen(bool isLeft, int value) {
  int left = 1, right = 2;
  (isLeft ? left : right) = value;
  result = left * right;
}

// As `max` chooses between structs, by reference.
extern "C" __global__ void greatest(int at) {
  int2 candidates[300], best = {result, 0};
  for (int i = 0; i < 300; ++i) candidates[i] = {result ^ i, i * result};
  const volatile int2* chosen = &best;
  if (at > 3) chosen = &candidates[at & 255];
  if (at % 7 == 0) chosen = &candidates[299];
  result = chosen->x + chosen->y;
}
#else
extern "C" __global__ void twoLoops(int n, int* values) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) values[i] = 0;
  __syncthreads();
  const int ofThisThread = blockIdx.x * blockDim.x + threadIdx.x;
  values[ofThisThread] = 1;
}
#endif
