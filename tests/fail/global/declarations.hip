// Each way to declare a device variable gives a report with its name and declaration.
// expect: global-buffer-overflow at=device access=write space=global name=quota object-size=52 offset=52
//   thread=13,0,0 declared=quota
// expect: global-buffer-overflow at=constant access=read name=taps object-size=20 offset=-4
//   thread=0,0,0 declared=taps
// expect: global-buffer-overflow at=static access=atomic name=visits object-size=12 offset=12
//   thread=3,0,0 declared=visits
// expect: global-buffer-overflow at=template access=write name=pool object-size=48 offset=48
//   thread=6,0,0 declared=pool
#include "../../support.h"

__device__ int quota[13];  // <- quota
__constant__ float taps[5] = {1, 4, 6, 4, 1};  // <- taps
template <typename T>
__device__ T pool[6];  // <- pool

__global__ void grant() {
  quota[threadIdx.x] = 10;  // <- device
}

__global__ void previousTap(float* out) {
  int tap = threadIdx.x;
  out[tap] = taps[tap - 1];  // <- constant
}

__global__ void visit(int* out) {
  static __device__ int visits[3];  // <- visits
  out[threadIdx.x] = atomicAdd(&visits[threadIdx.x], 1);  // <- static
}

__global__ void drain() {
  pool<double>[threadIdx.x] = 0.5;  // <- template
}

int main() {
  DeviceArray<float> floats(5);
  DeviceArray<int> ints(4);
  grant<<<1, 14>>>();
  previousTap<<<1, 5>>>(floats);
  visit<<<1, 4>>>(ints);
  drain<<<1, 7>>>();
  waitForKernels();
}
