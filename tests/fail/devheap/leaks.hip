// Every third node is never freed, nor is the table.
// run: --check leak
// expect: leak at=node space=device-heap object-size=24 count=1000 allocated=node
// expect: leak at=table space=device-heap object-size=20000000 count=1 allocated=table
#include "../../support.h"

__global__ void build(void** nodes) {
  nodes[blockIdx.x * blockDim.x + threadIdx.x] = malloc(24);  // <- node
}

__global__ void prune(void** nodes) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index % 3 != 0) free(nodes[index]);
}

__global__ void tabulate(void** table) {
  *table = malloc(20'000'000);  // <- table
}

int main() {
  DeviceArray<void*> nodes(3000);
  build<<<30, 100>>>(nodes);
  prune<<<30, 100>>>(nodes);
  tabulate<<<1, 1>>>(nodes);
  waitForKernels();
}
