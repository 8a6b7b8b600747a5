// The second file of across-files.hip.
#include <hip/hip_runtime.h>

__device__ int levels[7] = {0, 10, 20, 30, 40, 50, 60};

__device__ void clearCell(int* cells, int index) { cells[index] = index; }
