// Launches that CUDA refuses. The program asks about one, launches nothing once, and ignores the others.
// targets: nvidia
// expect: launch-failure at=threads kernel=unbounded message=1089
// expect: launch-failure at=bounds kernel=bounded message=__launch_bounds__
// expect: launch-failure at=shared message=70000
#include "../../support.h"

__global__ void unbounded(int* cell) { *cell = 1; }
__global__ void __launch_bounds__(128) bounded(int* cell) { *cell = 2; }

int main() {
  DeviceArray<int> cell(1);
  bounded<<<1, 256>>>(cell);
  EXPECT(hipGetLastError() != hipSuccess);
  bounded<<<1, 128>>>(cell);
  EXPECT(cell.read()[0] == 2);
  unbounded<<<0, 1>>>(cell);
  unbounded<<<1, dim3(33, 33)>>>(cell);  // <- threads
  bounded<<<1, 129>>>(cell);             // <- bounds
  unbounded<<<1, 1, 70000>>>(cell);      // <- shared
}
