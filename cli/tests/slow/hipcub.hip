// With an argument, it overflows a block and uses it after its free. marked.h comes from the manual.
#include <hip/hip_runtime.h>

#include "marked.h"

__global__ void store(int* values, int index) { values[index] = 1; }
__global__ void storeLater(int* values) { values[0] = 2; }

int main(int argc, char**) {
  const bool hasBugs = argc > 1;
  MarkedAllocator allocator;
  void *first, *second;
  if (allocator.DeviceAllocate(&first, 400, nullptr, "counts")) return 3;
  store<<<1, 1>>>(static_cast<int*>(first), hasBugs ? 100 : 99);
  if (allocator.DeviceFree(first, nullptr)) return 3;
  if (hasBugs) storeLater<<<1, 1>>>(static_cast<int*>(first));
  if (hipDeviceSynchronize()) return 3;
  // The same bin, so the same block.
  if (allocator.DeviceAllocate(&second, 500, nullptr, "more") || second != first) return 3;
  store<<<1, 1>>>(static_cast<int*>(second), 124);
  return hipDeviceSynchronize();
}
