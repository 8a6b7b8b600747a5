// Pointers that the base cache cannot know, each used for one access. Only the bad accesses are skipped.
// expect: heap-buffer-overflow at=lanes access=read thread=5,0,0 offset=256 count=1
// expect: heap-buffer-overflow at=blocks access=read thread=7,0,0 block=1,0,0 offset=256 count=1
// stdout: ok
#include "../../support.h"

constexpr int kThreads = 8, kCount = 64;

__global__ void point(int* pool, int** rows) { rows[threadIdx.x] = pool + 7 * threadIdx.x + 1; }

__global__ void byLane(int* const* rows, int* out) {
  out[threadIdx.x] = rows[threadIdx.x][threadIdx.x == 5 ? 28 : -1];  // <- lanes
}

__global__ void byBlock(int* const* rows, int* out) {
  const int *first = rows[blockIdx.x], *second = rows[blockIdx.x + 6];
  const int left = first[threadIdx.x];
  const int right = second[threadIdx.x + 7];  // <- blocks
  out[blockIdx.x * kThreads + threadIdx.x] = left + right;
}

int main() {
  int *pool, **rows, *out;
  CHECK(hipMallocManaged(&pool, kCount * sizeof(int)));
  CHECK(hipMallocManaged(&rows, kThreads * sizeof(int*)));
  CHECK(hipMallocManaged(&out, 3 * kThreads * sizeof(int)));
  for (int i = 0; i < kCount; ++i) pool[i] = i;
  point<<<1, kThreads>>>(pool, rows);
  byLane<<<1, kThreads>>>(rows, out);
  byBlock<<<2, kThreads>>>(rows, out + kThreads);
  CHECK(hipDeviceSynchronize());
  for (int i = 0; i < kThreads; ++i) {
    EXPECT(out[i] == (i == 5 ? 0 : 7 * i));
    EXPECT(out[kThreads + i] == 1 + i + 50 + i);
    EXPECT(out[2 * kThreads + i] == 8 + i + (i == 7 ? 0 : 57 + i));
  }
  puts("ok");
}
