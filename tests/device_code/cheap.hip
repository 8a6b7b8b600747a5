// Kernels that each could easily cost more to check than they do.
#include <hip/hip_runtime.h>

extern "C" __global__ void usedOnce(const float* const* rows, float* out) { out[threadIdx.x] = rows[threadIdx.x][3]; }

extern "C" __global__ void halo(const int* image, int first, int* out) {
  __shared__ int tile[64];
  tile[threadIdx.x % 64] = first;
  __syncthreads();
  const int place = first + threadIdx.x;
  out[threadIdx.x] = *(place < 64 ? tile + place : image + place);
}

__device__ __noinline__ void fill(int* local, int at) { local[at] = at; }

extern "C" __global__ void withFrame(int at, int* out) {
  int local[4] = {};
  fill(local, at);
  out[threadIdx.x] = local[1];
}

extern "C" __global__ void pairs(const float2* in, int count, float2* out) {
  float2 sum = {0, 0};
#pragma nounroll
  for (int i = 0; i < count; ++i) sum.x = sum.x * in[i].x + 1, sum.y = sum.y * in[i].y + 1;
  out[threadIdx.x] = sum;
}

// As rocPRIM reduces its last tile.
extern "C" __global__ void partialTile(const int* in, unsigned valid, int* out) {
  constexpr int kItems = 64;
  int values[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i)
    if (threadIdx.x + i * 256 < valid) values[i] = in[threadIdx.x + i * 256];
  int sum = 0;
#pragma unroll
  for (int i = 0; i < kItems; ++i)
    if (threadIdx.x + i * 256 < valid) sum = sum + values[i];
  out[threadIdx.x] = sum;
}

// As ggml's attention takes its last tile: the padding is a choice between a local and the input.
extern "C" __global__ void paddedSums(const float4* in, int valid, float4* out) {
  __shared__ float4 tile[1024];
  float4 sum = {0, 0, 0, 0};
#pragma unroll
  for (int part = 0; part < 8; ++part) {
    const float4 zero = {0, 0, 0, 0};
    const int place = part * 1024 + threadIdx.x;
    tile[threadIdx.x] = *(place < valid ? in + place : &zero);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 4; ++i) sum = sum * sum + tile[threadIdx.x ^ i];
    __syncthreads();
  }
  out[threadIdx.x] = sum;
}
