// Each side of a choice between pointers has its own bounds, and the side that is not taken may lie anywhere.
// expect: heap-buffer-overflow at=halo access=read thread=7,0,0 offset=32 count=1
// expect: shared-buffer-overflow at=halo access=read thread=2,0,0 offset=32 count=1
// expect: null-dereference at=optional access=read thread=0,0,0 count=1
// stdout: ok
#include "../../support.h"

constexpr int kThreads = 8;

__global__ void withHalo(const int* image, const int* places, int* out) {
  __shared__ int tile[kThreads];
  tile[threadIdx.x] = 100 + threadIdx.x;
  __syncthreads();
  const int place = places[threadIdx.x];
  const int* source = place < 1000 ? tile + place : image + (place - 1000);
  out[threadIdx.x] = *source;  // <- halo
}

__global__ void withOptional(const int* given, int at, int* out) {
  const int* values = nullptr;
  if (given) values = given;
  out[0] += values[at];  // <- optional
}

int main() {
  int *image, *places, *out;
  for (int** array : {&image, &places, &out}) CHECK(hipMallocManaged(array, kThreads * sizeof(int)));
  const int chosen[kThreads] = {0, 7, 8, 1000, 1007, 3, 1001, 1008};
  for (int i = 0; i < kThreads; ++i) image[i] = 200 + i, places[i] = chosen[i];
  withHalo<<<1, kThreads>>>(image, places, out);
  withOptional<<<1, 1>>>(image, 1, out);
  withOptional<<<1, 1>>>(nullptr, 1, out);
  CHECK(hipDeviceSynchronize());
  const int expected[kThreads] = {301, 107, 0, 200, 207, 103, 201, 0};
  for (int i = 0; i < kThreads; ++i) EXPECT(out[i] == expected[i]);
  puts("ok");
}
