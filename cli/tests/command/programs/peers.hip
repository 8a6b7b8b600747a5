// The second GPU reads the first one's memory, and one element beyond it.
#include "../../../../tests/support.h"

extern "C" __global__ void negate(const int* from, int* to) { to[threadIdx.x] = -from[threadIdx.x]; }

int main() {
  int gpus, reaches;
  CHECK(hipGetDeviceCount(&gpus));
  EXPECT(gpus == 2);
  DeviceArray<int> first(sequence(100));

  CHECK(hipSetDevice(1));
  CHECK(hipDeviceCanAccessPeer(&reaches, 1, 0));
  EXPECT(reaches);
  CHECK(hipDeviceEnablePeerAccess(0, 0));
  DeviceArray<int> second(101);
  negate<<<1, 100>>>(first, second);
  negate<<<1, 101>>>(first, second);
  waitForKernels();

  CHECK(hipMemcpyPeer(first, 0, second, 1, 100 * sizeof(int)));
  std::vector<int> values = first.read();
  for (int i = 0; i < 100; ++i) EXPECT(values[i] == -i);
  puts("ok");
}
