// Signal memory is eight bytes that kernels may use.
// targets: amd
// expect: heap-buffer-overflow access=write object-size=8 offset=8 allocated=allocation
// stdout: 5 6
#include "../../on_device.h"

int main() {
  long *first, *second;
  CHECK(hipExtMallocWithFlags((void**)&first, 8, hipMallocSignalMemory));  // <- allocation
  CHECK(hipExtMallocWithFlags((void**)&second, 8, hipMallocSignalMemory));
  ON_DEVICE((*first = 5, *second = 6));
  printf("%ld %ld\n", *first, *second);
  CHECK(hipFree(second));
  ON_DEVICE(first[1] = 7);  // <- here
  CHECK(hipFree(first));
}
