// The second file of across-files.hip.
#include "stock.h"

__device__ int stock[3] = {10, 20, 30};
static __device__ int ownFile[2] = {7000, 8000};

__device__ int fromNextThread(int value) {
  __shared__ int values[3];
  values[threadIdx.x] = value;
  __syncthreads();
  return values[(threadIdx.x + 1) % 3];
}

__device__ int otherFilesView(int index) { return ownFile[index] + perProgram<int>[index]; }
