// Kernels whose sums nearly fill the 256 vector registers that two waves of a gfx942 SIMD have each.
#include <hip/hip_runtime.h>

using Floats = float __attribute__((ext_vector_type(4)));
using Halves = _Float16 __attribute__((ext_vector_type(4)));

constexpr int kThreads = 256;

// The loads before its loop and the stores after it have the same indices.
extern "C" __global__ void __launch_bounds__(kThreads, 2) sameIndices(const Halves* in, Floats* out, int rounds) {
  constexpr int kSums = 32;
  __shared__ Halves tile[kThreads];
  Halves factors[kSums];
  Floats sums[kSums] = {};
  for (int j = 0; j < kSums; ++j) factors[j] = in[threadIdx.x + j * kThreads];
  for (int round = 0; round < rounds; ++round) {
    tile[threadIdx.x] = in[round * kThreads + threadIdx.x];
    __syncthreads();
#pragma unroll
    for (int j = 0; j < kSums; ++j) sums[j] = __builtin_amdgcn_mfma_f32_16x16x16f16(tile[threadIdx.x % 64 + j], factors[j], sums[j], 0, 0, 0);
    __syncthreads();
  }
  for (int j = 0; j < kSums; ++j) out[threadIdx.x + j * kThreads] = sums[j];
}

// No register that it saved would gain it a wave, so the scheduler starts as many reads of LDS as it dares.
extern "C" __global__ void __launch_bounds__(kThreads) __attribute__((amdgpu_waves_per_eu(2, 2)))
earlyReads(const Floats* in, Floats* out, int rounds) {
  constexpr int kSums = 54;
  __shared__ Floats tile[kThreads];
  Floats sums[kSums] = {};
  for (int round = 0; round < rounds; ++round) {
    tile[threadIdx.x] = in[round * rounds + threadIdx.x];
    __syncthreads();
#pragma unroll
    for (int j = 0; j < 2 * kSums; ++j) sums[j % kSums] = sums[j % kSums] * tile[threadIdx.x % 64 + j] + 1.f;
    __syncthreads();
  }
  for (int j = 0; j < kSums; ++j) out[threadIdx.x + j * kThreads] = sums[j];
}
