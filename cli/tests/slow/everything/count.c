#include <hip/hip_runtime_api.h>
#include <omp.h>

/* `class` shows that this is compiled as C. */
int count_devices_and_threads(void) {
  int class = 0;
  if (hipGetDeviceCount(&class) != hipSuccess) return -1;
#pragma omp parallel num_threads(3) reduction(+ : class)
  class += omp_get_num_threads() == 3;
  return class;
}
