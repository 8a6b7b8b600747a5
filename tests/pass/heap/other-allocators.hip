// Memory that did not come from hipMalloc is not wild, and HIP's own copy and fill kernels are no unchecked launches.
#include "../../support.h"

__global__ void increment(int* values) { values[threadIdx.x] += 1; }

constexpr int kCount = 50;

void incrementInPlace(int* onHost, int* onDevice) {
  for (int i = 0; i < kCount; ++i) onHost[i] = i;
  increment<<<1, kCount>>>(onDevice);
  waitForKernels();
  for (int i = 0; i < kCount; ++i) EXPECT(onHost[i] == i + 1);
}

int main() {
  int* pinned;
  CHECK(hipHostMalloc(reinterpret_cast<void**>(&pinned), kCount * sizeof(int), hipHostMallocDefault));
  incrementInPlace(pinned, pinned);
  CHECK(hipHostFree(pinned));

  int* managed;
  CHECK(hipMallocManaged(reinterpret_cast<void**>(&managed), kCount * sizeof(int), hipMemAttachGlobal));
  incrementInPlace(managed, managed);
  CHECK(hipFree(managed));

  std::vector<int> pageable(kCount);
  void* mapped;
  CHECK(hipHostRegister(pageable.data(), kCount * sizeof(int), hipHostRegisterMapped));
  CHECK(hipHostGetDevicePointer(&mapped, pageable.data(), 0));
  incrementInPlace(pageable.data(), static_cast<int*>(mapped));
  CHECK(hipHostUnregister(pageable.data()));

  void* pitched;
  size_t pitch;
  CHECK(hipMallocPitch(&pitched, &pitch, kCount * sizeof(int), 3));
  CHECK(hipMemset(pitched, 1, 3 * pitch));
  int* lastRow = static_cast<int*>(pitched) + 2 * pitch / sizeof(int);
  increment<<<1, kCount>>>(lastRow);
  DeviceArray<int> copy(kCount);
  CHECK(hipMemcpy(copy, lastRow, kCount * sizeof(int), hipMemcpyDeviceToDevice));
  EXPECT(copy.read() == std::vector<int>(kCount, 0x01010102));
  CHECK(hipFree(pitched));
  puts("ok");
}
