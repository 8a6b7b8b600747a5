// A block is used after a callee has freed it, and another in a later kernel.
// expect: heap-use-after-free at=same-kernel access=write space=device-heap object-size=32 offset=12
//   thread=0,0,0 allocated=malloc freed=free
// expect: heap-use-after-free at=later-kernel access=read space=device-heap object-size=16 offset=8
//   thread=0,0,0 allocated=new freed=delete
#include "../../support.h"

struct Job {
  long long id, priority;
};

__device__ __noinline__ void retire(int* block) {
  free(block);  // <- free
}

__global__ void retireEarly(int** published, int slot) {
  int* block = static_cast<int*>(malloc(8 * sizeof(int)));  // <- malloc
  *published = block;
  block[slot] = 1;
  retire(block);
  static_cast<volatile int*>(block)[slot] = 2;  // <- same-kernel
}

__global__ void submit(Job** queue) {
  *queue = new Job{1, 5};  // <- new
}

__global__ void cancel(Job** queue) {
  delete *queue;  // <- delete
}

__global__ void peek(Job** queue, long long* out) {
  const Job* job = *queue;
  *out = job->priority;  // <- later-kernel
}

int main() {
  DeviceArray<int*> published(1);
  DeviceArray<Job*> queue(1);
  DeviceArray<long long> out(1);
  retireEarly<<<1, 1>>>(published, 3);
  submit<<<1, 1>>>(queue);
  cancel<<<1, 1>>>(queue);
  peek<<<1, 1>>>(queue, out);
  waitForKernels();
}
