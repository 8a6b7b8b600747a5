// Queued work that nothing orders: on two streams, in a graph, and against an allocation and a free.
// targets: amd
// run: --check race
// expect: data-race at=consume other=produce access=read other-access=write launched=consumer
//   message=hipStreamWaitEvent object-size=256
// expect: data-race at=download other=count other-access=atomic size=4
// expect: data-race at=left other=fill message=hipGraphAddDependencies
// expect: data-race at=early other=allocation
// expect: heap-use-after-free at=late freed=free allocated=allocation
// expect: data-race at=row other=column size=16
#include <hipsan.h>

#include "../../support.h"

__global__ void produce(int* keys) { keys[threadIdx.x] = 21; }  // <- produce
__global__ void consume(const int* keys, int* out) { out[threadIdx.x] = keys[threadIdx.x]; }  // <- consume
__global__ void count(int* total) { atomicAdd(total, 1); }  // <- count
__global__ void left(int* out) { out[threadIdx.x] = 1; }  // <- left
__global__ void early(int* out) { out[threadIdx.x] = 2; }  // <- early
__global__ void late(int* out) { out[threadIdx.x] = 3; }  // <- late

int main() {
  hipStream_t first, second;
  hipEvent_t event;
  CHECK(hipStreamCreateWithFlags(&first, hipStreamNonBlocking));
  CHECK(hipStreamCreate(&second));
  CHECK(hipEventCreate(&event));
  DeviceArray<int> keys(64), out(64);

  // The event is recorded too soon.
  CHECK(hipEventRecord(event, first));
  produce<<<1, 64, 0, first>>>(keys);
  CHECK(hipStreamWaitEvent(second, event, 0));
  consume<<<1, 64, 0, second>>>(keys, out);  // <- consumer
  waitForKernels();

  int total, *block;
  count<<<1, 64, 0, first>>>(out);
  CHECK(hipMemcpy(&total, out, 4, hipMemcpyDeviceToHost));  // <- download
  waitForKernels();

  hipGraph_t graph;
  hipGraphExec_t runnable;
  CHECK(hipStreamBeginCapture(first, hipStreamCaptureModeGlobal));
  CHECK(hipEventRecord(event, first));
  CHECK(hipStreamWaitEvent(second, event, 0));
  CHECK(hipMemsetAsync(out, 0, 256, first));  // <- fill
  left<<<1, 64, 0, second>>>(out);
  CHECK(hipEventRecord(event, second));
  CHECK(hipStreamWaitEvent(first, event, 0));
  CHECK(hipStreamEndCapture(first, &graph));
  CHECK(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
  CHECK(hipGraphLaunch(runnable, first));
  waitForKernels();

  CHECK(hipMallocAsync(&block, 256, first));  // <- allocation
  early<<<1, 64, 0, second>>>(block);
  waitForKernels();
  late<<<1, 64, 0, second>>>(block);
  // The kernel has ended before the free, and the program has not asked.
  EXPECT(hipsan_settle(60'000));
  CHECK(hipFreeAsync(block, first));  // <- free
  waitForKernels();

  CHECK(hipMemset2DAsync(out + 3, 32, 0, 4, 8, first));  // <- column
  CHECK(hipMemsetAsync(out + 12, 0, 16, second));
  CHECK(hipMemsetAsync(out + 16, 0, 16, second));  // <- row
  waitForKernels();
}
