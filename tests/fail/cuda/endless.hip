// An error is reported, and memory can be allocated, while a kernel runs.
// targets: nvidia
// expect: heap-buffer-overflow access=write offset=4 launched=launch count=1
#include <unistd.h>

#include "../../support.h"

__global__ void serve(int* value, int at, volatile int* stop) {
  value[at] = 1;  // <- here
  while (!*stop) {
  }
}

int main() {
  DeviceArray<int> value(1);
  int *stop, *later;
  CHECK(hipHostMalloc(reinterpret_cast<void**>(&stop), sizeof(int), hipHostMallocDefault));
  *stop = 0;
  serve<<<1, 1>>>(value, 1, stop);  // <- launch
  usleep(200000);
  CHECK(hipMalloc(&later, 64));
  *stop = 1;
  waitForKernels();
}
