// Each way to learn that a launch was refused, and launches of nothing.
// targets: amd
#include "../../support.h"
// It needs HIP's main header first.
#include <hip/hip_ext.h>

__global__ void __launch_bounds__(64) count(int* total) { atomicAdd(total, 1); }

int main() {
  DeviceArray<int> array(1);
  int* total = array;
  void* arguments[] = {&total};
  const hipError_t refused = hipLaunchKernel((void*)count, 1, 65, arguments, 0, 0);
  EXPECT(refused != hipSuccess);
  EXPECT(hipExtLaunchKernel((void*)count, 1, 65, arguments, 0, 0, 0, 0, 0) == refused);
  CHECK(hipDeviceSynchronize());

  for (auto ask : {hipGetLastError, hipPeekAtLastError, hipExtGetLastError}) {
    count<<<1, 65>>>(total);
    EXPECT(ask() == refused);
    count<<<1, 64>>>(total);
  }
  // One question for two launches.
  count<<<1, 1, 1 << 20>>>(total);
  count<<<1, 65>>>(total);
  EXPECT(hipGetLastError() == refused);

  count<<<0, 64>>>(total);
  count<<<1, 0>>>(total);
  int counted;
  CHECK(hipMemcpy(&counted, total, sizeof counted, hipMemcpyDeviceToHost));
  EXPECT(counted == 3 * 64);
  puts("ok");
}
