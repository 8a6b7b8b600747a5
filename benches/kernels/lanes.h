// Exchanges between lanes, for either vendor.
#pragma once

#include <hip/hip_runtime.h>

// Shuffles within 32 lanes work for both wave sizes.
constexpr int kLanes = 32;

template <typename T>
__device__ T shuffleXor(T value, int mask) {
#ifdef __HIP_PLATFORM_AMD__
  return __shfl_xor(value, mask, kLanes);
#else
  return __shfl_xor_sync(0xffffffff, value, mask, kLanes);
#endif
}

__device__ inline float sumOfLanes(float value) {
#pragma unroll
  for (int mask = kLanes / 2; mask > 0; mask /= 2) value += shuffleXor(value, mask);
  return value;
}

__device__ inline float largestOfLanes(float value) {
#pragma unroll
  for (int mask = kLanes / 2; mask > 0; mask /= 2) value = fmaxf(value, shuffleXor(value, mask));
  return value;
}
