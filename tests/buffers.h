// Buffer descriptors, and the intrinsics that clang has no builtin for.
#pragma once

#include <hip/hip_runtime.h>

// A raw buffer of 32-bit data. Radeon GPUs check its range by offset only if they are told to.
#ifdef __GFX9__
constexpr int kRawBuffer = 0x00020000;
#else
constexpr int kRawBuffer = 0x31014000;
#endif
constexpr int kNoLimit = 0x7fffffff;

using Words = int __attribute__((ext_vector_type(4)));

__device__ inline __attribute__((always_inline)) auto resource(void* base, int bytes) {
  return __builtin_amdgcn_make_buffer_rsrc(base, 0, bytes, kRawBuffer);
}

// As libraries write it that are older than the builtins.
__device__ inline Words descriptor(void* base, int stride, int records, int flags) {
  const auto address = reinterpret_cast<unsigned long>(base);
  return {int(address), int(address >> 32) | stride << 16, records, flags};
}

__device__ int loadRaw(Words, int offset, int scalarOffset, int policy) __asm("llvm.amdgcn.raw.buffer.load.i32");
__device__ int loadIndexed(Words, int index, int offset, int scalarOffset, int policy) __asm("llvm.amdgcn.struct.buffer.load.i32");
__device__ int addRaw(int, Words, int offset, int scalarOffset, int policy) __asm("llvm.amdgcn.raw.buffer.atomic.add.i32");
