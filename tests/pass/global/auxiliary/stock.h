// What the two files of across-files.hip share.
#pragma once

#include <hip/hip_runtime.h>

extern __device__ int stock[3];

// Both files define this, and the linker keeps one.
template <typename T>
__device__ T perProgram[2];

__device__ int fromNextThread(int value);
__device__ int otherFilesView(int index);
