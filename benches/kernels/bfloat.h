// 16-bit floats that need no vendor's header: the upper half of a float.
#pragma once

#include <hip/hip_runtime.h>

struct Bfloat {
  unsigned short bits;

  static Bfloat from(float value) { return {static_cast<unsigned short>(__builtin_bit_cast(unsigned, value) >> 16)}; }
  __host__ __device__ operator float() const { return __builtin_bit_cast(float, unsigned(bits) << 16); }
};

struct alignas(4) Bfloat2 {
  Bfloat x, y;
};
