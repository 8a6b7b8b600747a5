// A queue has no test for being full. Its method is not inlined, and sees only a flat pointer.
// expect: shared-buffer-overflow access=write name=items[6] offset=24 callers=caller
#include "../../support.h"

struct Queue {
  int count;
  int items[6];
  int served;

  __device__ __attribute__((noinline)) void push(int item) {
    items[count++] = item;  // <- here
  }
};

__global__ void fill(int items, int* out) {
  __shared__ Queue queue;
  queue.count = queue.served = 0;
  for (int i = 0; i < items; ++i) queue.push(i);  // <- caller
  *out = queue.served;
}

int main() {
  DeviceArray<int> out(1);
  fill<<<1, 1>>>(7, out);
  waitForKernels();
}
