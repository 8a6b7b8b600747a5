// Every way in which streams and the host may share memory with no wait of HIP's between them.
// targets: emulator
// run: --check race
// amd-variant: -fgpu-default-stream=per-thread
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "../../support.h"

hipStream_t first, second;
int *pinned, *device;

__global__ void fill(int* out, int value) { out[threadIdx.x] = value; }
__global__ void count(int* total) { atomicAdd(total, 1); }
__global__ void copyFirst(const int* in, int* out) { *out = *in; }

__global__ void raiseFlag(volatile int* flag) {
  __threadfence_system();
  *flag = 1;
}

__global__ void awaitFlag(volatile int* flag) {
  while (*flag == 0) {}
  __threadfence_system();
}

__global__ void useHeap() {
  volatile int* block = (int*)malloc(64);
  *block = 1;
  free((void*)block);
}

void await(volatile int* flag) {
  while (*flag == 0) {}
}

void hostPollsAKernel() {
  fill<<<1, 64, 0, first>>>(pinned, 7);
  fill<<<1, 64, 0, first>>>(device, 8);
  raiseFlag<<<1, 1, 0, first>>>(pinned + 64);
  await(pinned + 64);
  EXPECT(pinned[3] == 7);
  fill<<<1, 64, 0, second>>>(device, 9);
}

void hostPollsACopy() {
  fill<<<1, 64, 0, first>>>(device, 5);
  CHECK(hipMemcpyAsync(pinned, device, 256, hipMemcpyDeviceToHost, first));
  CHECK(hipMemcpyAsync(pinned + 64, device, 4, hipMemcpyDeviceToHost, first));
  await(pinned + 64);
  EXPECT(pinned[3] == 5 && pinned[64] == 5);
}

void kernelPollsTheHost() {
  awaitFlag<<<1, 1, 0, first>>>(pinned + 64);
  copyFirst<<<1, 1, 0, first>>>(pinned, pinned + 1);
  pinned[0] = 3;
  __atomic_store_n(pinned + 64, 1, __ATOMIC_RELEASE);
  CHECK(hipStreamSynchronize(first));
  EXPECT(pinned[1] == 3);
}

void kernelPollsAKernel() {
  fill<<<1, 64, 0, first>>>(device, 4);
  raiseFlag<<<1, 1, 0, first>>>(device + 64);
  awaitFlag<<<1, 1, 0, second>>>(device + 64);
  copyFirst<<<1, 1, 0, second>>>(device, device + 1);
}

void streamWaitsForAValue() {
  fill<<<1, 64, 0, first>>>(device, 4);
  CHECK(hipStreamWriteValue32(first, pinned + 64, 1, 0));
  CHECK(hipStreamWaitValue32(second, pinned + 64, 1, hipStreamWaitValueEq, ~0u));
  copyFirst<<<1, 1, 0, second>>>(device, device + 1);
}

void hostFunctionTellsTheHost() {
  static std::atomic<int> seen;
  fill<<<1, 64, 0, first>>>(pinned, 6);
  CHECK(hipLaunchHostFunc(first, [](void*) { seen = pinned[5]; }, nullptr));
  while (seen == 0) {}
  EXPECT(seen == 6 && pinned[6] == 6);
}

void anotherThreadWaits() {
  fill<<<1, 64>>>(pinned, 2);
  hipEvent_t done;
  CHECK(hipEventCreate(&done));
  CHECK(hipEventRecord(done));
  std::thread([=] { CHECK(hipEventSynchronize(done)); }).join();
  EXPECT(pinned[0] == 2);
}

// The host, the system and a child use one half of a page while the other is on its way.
void halvesOfAPage() {
  int ends[2], status;
  EXPECT(pipe(ends) == 0);
  signal(SIGSEGV, [](int) { _exit(4); });
  CHECK(hipMemcpyAsync(pinned, device, 256, hipMemcpyDeviceToHost, first));
  for (int i = 64; i < 96; ++i) pinned[i] = i;
  if (fork() == 0) _exit(pinned[65]);
  EXPECT(wait(&status) > 0 && WEXITSTATUS(status) == 65);
  EXPECT(write(ends[1], pinned + 64, 128) == 128 && read(ends[0], pinned + 96, 128) == 128);
  EXPECT(pinned[127] == 95);
}

void atomicsAndTheHeap() {
  for (hipStream_t stream : {first, second}) count<<<1, 64, 0, stream>>>(device), useHeap<<<1, 1, 0, stream>>>();
}

void pageableCopiesWait() {
  int values[64];
  fill<<<1, 64, 0, first>>>(device, 1);
  CHECK(hipMemcpyAsync(values, device, 256, hipMemcpyDeviceToHost, first));
  fill<<<1, 64, 0, second>>>(device, values[0]);
}

void blocksAreReused() {
  for (int round = 0; round < 8; ++round) {
    hipStream_t stream = round % 2 ? first : second;
    int* block;
    CHECK(hipMallocAsync(&block, 100 << 20, stream));
    fill<<<1, 64, 0, stream>>>(block, round);
    CHECK(hipFreeAsync(block, stream));
  }
}

// The fill races as it was captured, and not as it runs.
void graphIsChanged() {
  hipGraph_t graph;
  hipGraphNode_t node;
  hipGraphExec_t runnable;
  hipMemsetParams parameters{device, 1, 1, 0, 0, 256};
  CHECK(hipGraphCreate(&graph, 0));
  CHECK(hipGraphAddMemsetNode(&node, graph, nullptr, 0, &parameters));
  CHECK(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
  parameters.dst = device + 64;
  CHECK(hipGraphExecMemsetNodeSetParams(runnable, node, &parameters));
  CHECK(hipGraphLaunch(runnable, first));
  fill<<<1, 64, 0, second>>>(device, 1);
}

int main() {
  CHECK(hipStreamCreateWithFlags(&first, hipStreamNonBlocking));
  CHECK(hipStreamCreateWithFlags(&second, hipStreamNonBlocking));
  CHECK(hipHostMalloc(&pinned, 512));
  CHECK(hipMalloc(&device, 512));
  for (auto scenario : {hostPollsAKernel, hostPollsACopy, kernelPollsAKernel, streamWaitsForAValue, hostFunctionTellsTheHost,
                        anotherThreadWaits, halvesOfAPage, atomicsAndTheHeap, pageableCopiesWait, blocksAreReused,
                        graphIsChanged, kernelPollsTheHost}) {
    CHECK(hipMemset(pinned, 0, 512));
    CHECK(hipMemset(device, 0, 512));
    waitForKernels();
    scenario();
    waitForKernels();
  }
  puts("ok");
}
