// A descriptor in device memory outlives its buffer. Later allocations must not take the buffer's place.
// expect: heap-use-after-free access=read space=device object-size=96 offset=24 thread=0,0,0
//   allocated=allocation freed=release
#include "../../support.h"

struct Series {
  double* samples;
  int newest;
};

__global__ void latest(const Series* series, double* out) {
  const double* samples = series->samples;
  int newest = series->newest;
  *out = samples[newest];  // <- here
}

int main() {
  double* samples;
  CHECK(hipMalloc(&samples, 12 * sizeof(double)));  // <- allocation
  CHECK(hipMemset(samples, 0, 12 * sizeof(double)));
  DeviceArray<Series> series(std::vector<Series>{{samples, 3}});
  DeviceArray<double> out(1);
  latest<<<1, 1>>>(series, out);
  waitForKernels();
  CHECK(hipFree(samples));  // <- release
  DeviceArray<double> sameSize(12), andAnother(12);
  latest<<<1, 1>>>(series, out);
  waitForKernels();
}
