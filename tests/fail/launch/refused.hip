// Launches that break each limit, and each way of not learning of it. One is for more than 64 KiB of LDS.
// targets: amd
// amd-variant: -fgpu-default-stream=per-thread
// not-on: gfx950
// expect: launch-failure at=threads kernel=unbounded message=1089
// expect: launch-failure at=bounds kernel=bounded message=__launch_bounds__ count=3
// expect: launch-failure at=shared message=70000
// expect: launch-failure at=grid message=4294967296
// expect: launch-failure at=extended message=129
// expect: launch-failure at=other-error message=replaced
// expect: launch-failure at=other-thread message=2048
#include <thread>

#include "../../support.h"
// It needs HIP's main header first.
#include <hip/hip_ext.h>

__global__ void unbounded(int* cell) { *cell = 1; }
__global__ void __launch_bounds__(128) bounded(int* cell) { *cell = 2; }

// In HIP 6 and in HIP 7, this takes the place of the last error.
void failOtherwise() {
  EXPECT(hipSetDevice(99) == hipErrorInvalidDevice);
  EXPECT(hipGetLastError() == hipErrorInvalidDevice);
}

int main() {
  DeviceArray<int> array(1);
  int* cell = array;
  unbounded<<<1, dim3(33, 33)>>>(cell);                      // <- threads
  for (int i = 0; i < 3; ++i) bounded<<<1, 129 + i>>>(cell);  // <- bounds
  hipLaunchKernelGGL(unbounded, 1, 1, 70000, 0, cell);       // <- shared
  unbounded<<<1 << 24, 256>>>(cell);                         // <- grid
  hipExtLaunchKernelGGL(bounded, 1, 129, 0, 0, nullptr, nullptr, 0, cell);  // <- extended
  failOtherwise();

  // A later launch that is refused with the same error, and asked about, does not stand for this one.
  bounded<<<1, 200>>>(cell);  // <- other-error
  EXPECT(hipSetDevice(99) == hipErrorInvalidDevice);
  bounded<<<1, 200>>>(cell);
  EXPECT(hipGetLastError() != hipSuccess);

  unbounded<<<1, 2048>>>(cell);  // <- other-thread
  std::thread([=] {
    unbounded<<<1, 2048>>>(cell);
    EXPECT(hipGetLastError() != hipSuccess);
    unbounded<<<1, 1>>>(cell);
    waitForKernels();
  }).join();
  // Freeing would replace the error in HIP 6 alone.
  exit(0);
}
