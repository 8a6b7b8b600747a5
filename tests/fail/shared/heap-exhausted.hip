// The program has taken all memory through the device heap, so there is no room for lowered shared memory.
// targets: amd
// build: -fhipsan-lds=heap
// expect: out-of-memory kernel=mirror block=0,0,0 launched=launch
#include "../../support.h"

__global__ void hoard(void** last) {
  for (size_t bytes = 1 << 30; bytes >= 1024; bytes /= 2)
    while (void* block = malloc(bytes)) *last = block;
}

__global__ void mirror(int* out) {  // <- here
  __shared__ int cells[8192];
  cells[threadIdx.x * 100] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = cells[(63 - threadIdx.x) * 100];
}

int main() {
  void** last;
  int* out;
  CHECK(hipMalloc(&last, sizeof(void*)));
  CHECK(hipMalloc(&out, 64 * sizeof(int)));
  hoard<<<1, 1>>>(last);
  mirror<<<1, 64>>>(out);  // <- launch
  (void)hipDeviceSynchronize();
}
