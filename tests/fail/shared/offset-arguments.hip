// Helpers are given the start of an array, a pointer before it and one inside it, and reach a neighbour.
// amd-variant: -fhipsan-lds=heap
// expect: shared-buffer-overflow at=before callers=from-start access=read name=middle offset=-4 thread=0,0,0
// expect: shared-buffer-overflow at=at callers=from-before access=read name=middle offset=-4 thread=0,0,0
// expect: shared-buffer-overflow at=ahead callers=from-inside access=read name=middle offset=64 thread=15,0,0
// expect: shared-buffer-overflow at=held callers=through-struct access=read name=right offset=-4 thread=0,0,0
// expect: stack-buffer-overflow at=far callers=on-stack access=read name=near offset=64 thread=0,0,0
#include "../../support.h"

__device__ __noinline__ int before(const int* cells, int i) {
  return cells[i - 1];  // <- before
}

__device__ __noinline__ int at(const int* cell) {
  return *cell;  // <- at
}

__device__ __noinline__ int ahead(const int* cell) {
  return cell[1];  // <- ahead
}

__device__ __noinline__ int far(const int* cell, int distance) {
  return cell[distance];  // <- far
}

__global__ void smooth(int* out) {
  __shared__ int first[16], middle[16], last[16];
  int i = threadIdx.x;
  first[i] = middle[i] = last[i] = i;
  __syncthreads();
  int sum = before(first, 1) + before(last, 1) + at(out) + ahead(out);
  sum += before(middle, i);   // <- from-start
  sum += at(middle + i - 1);  // <- from-before
  sum += ahead(middle + i);   // <- from-inside
  __syncthreads();
  out[i] = sum;
}

struct Row {
  const int* cells;
  __device__ __noinline__ int operator[](int i) const {
    return cells[i];  // <- held
  }
};

__global__ void differences(int* out) {
  __shared__ int left[16], right[16];
  int i = threadIdx.x;
  left[i] = right[i] = i;
  __syncthreads();
  Row row;
  row.cells = left;
  out[i] = row[i];
  row.cells = right;
  out[i] -= row[i - 1];  // <- through-struct
}

__global__ void locals(int* out) {
  int near[8] = {}, other[8] = {};
  out[0] = far(other, 0);
  out[1] = far(near + 1, 15);  // <- on-stack
}

int main() {
  DeviceArray<int> out(16);
  smooth<<<1, 16>>>(out);
  differences<<<1, 16>>>(out);
  locals<<<1, 1>>>(out);
  waitForKernels();
}
