// A device function and a variable for another file's kernel.
#include <hip/hip_runtime.h>

__device__ int table[4];

__device__ void store(int* numbers, int index) { numbers[index] = table[0]; }
