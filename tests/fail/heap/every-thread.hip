// All threads of two launches make the same mistake: one report, an exact count, and the chosen exit status.
// run: --error-exitcode 7
// status: 7
// expect: heap-buffer-overflow access=read object-size=32 offset=32 count=1600
#include "../../support.h"

__global__ void addLast(const int* table, int count, int* out) {
  int last = table[count];  // <- here
  out[blockIdx.x * blockDim.x + threadIdx.x] = last;
}

int main() {
  DeviceArray<int> out(800);
  int* table;
  CHECK(hipMalloc(&table, 8 * sizeof(int)));
  for (int round = 0; round < 2; ++round) addLast<<<8, 100>>>(table, 8, out);
  waitForKernels();
  CHECK(hipFree(table));
}
