// The driver puts small allocations side by side, so the end of one that hipsan has not seen may be the start of a block.
// targets: nvidia
// build: -lcuda
#include <cuda.h>

#include "../../support.h"

constexpr int kCount = 128;

__global__ void fill(int* first, int count) { first[threadIdx.x] = threadIdx.x % count; }
__global__ void readBack(const int* last, int back, int* out) { *out = last[-back]; }
__global__ void readBackLoaded(const int* const* last, int back, int* out) { *out = (*last)[-back]; }

__global__ void storeLast(int* first, int* last, int back, int* out) {
  last[-back] = 7;
  *first = 1;
  *out = first[kCount - back];
}

int* allocateUnseen() {
  CUdeviceptr block;
  EXPECT(cuMemAlloc(&block, kCount * sizeof(int)) == CUDA_SUCCESS);
  return reinterpret_cast<int*>(block);
}

int main() {
  DeviceArray<int> out(1);
  DeviceArray<int*> slot(1);
  fill<<<1, 1>>>(out, 1);

  // Both ends are arguments.
  int* range = allocateUnseen();
  DeviceArray<int> afterRange(kCount);
  storeLast<<<1, 1>>>(range, range + kCount, 1, out);
  EXPECT(out.read()[0] == 7);

  // A copy has filled it, and the kernel gets a pointer to its end, or one that is biased beyond.
  int* copied = allocateUnseen();
  DeviceArray<int> afterCopied(kCount);
  CHECK(hipMemcpy(copied, sequence(kCount).data(), kCount * sizeof(int), hipMemcpyHostToDevice));
  for (int bias : {0, 20}) {
    readBack<<<1, 1>>>(copied + kCount + bias, bias + 2, out);
    EXPECT(out.read()[0] == kCount - 2);
  }

  // A kernel has filled it before the block was allocated, and the next one loads the pointer.
  int* computed = allocateUnseen();
  fill<<<1, kCount>>>(computed, kCount);
  DeviceArray<int> afterComputed(kCount);
  slot.write({computed + kCount});
  readBackLoaded<<<1, 1>>>(slot, 3, out);
  EXPECT(out.read()[0] == kCount - 3);
  puts("ok");
}
