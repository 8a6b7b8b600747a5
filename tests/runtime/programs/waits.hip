// Kernels that wait for the host or for each other, and hosts that wait for kernels or forget to.
#include <hip/hip_cooperative_groups.h>
#include <unistd.h>

#include <cassert>
#include <chrono>
#include <thread>

#include "scenario.h"

// Longer than the emulator's patience with a kernel that nobody can help.
constexpr std::chrono::milliseconds kLong(6500);

__global__ void await(volatile int* flag) {
  while (*flag == 0) __builtin_amdgcn_s_sleep(2);
}

hipStream_t startWaiting(int* flag) {
  CHECK(hipDeviceSynchronize());
  const hipStream_t stream = newStream();
  await<<<1, 1, 0, stream>>>(flag);
  return stream;
}

// The main thread waits for the kernel, which waits for a thread that takes its time.
void slowHelper() {
  int* flag = newCell();
  const hipStream_t control = newStream(), stream = startWaiting(flag);
  std::thread helper([=] {
    std::this_thread::sleep_for(kLong);
    CHECK(hipMemsetAsync(flag, 1, sizeof(int), control));
  });
  CHECK(hipStreamSynchronize(stream));
  helper.join();
}

// Argument: how the host waits for a kernel whose flag nobody sets.
void noHelper() {
  int *flag = newCell(), value;
  const std::string way = arguments[0];
  const hipStream_t stream = startWaiting(flag);
  hipEvent_t done;
  if (way == "thread") std::thread([=] { printf("%d\n", hipStreamSynchronize(stream)); }).join();
  if (way == "device") CHECK(hipDeviceSynchronize());
  if (way == "free") CHECK(hipFree(flag));
  if (way == "copy") CHECK(hipMemcpyWithStream(&value, flag, sizeof value, hipMemcpyDeviceToHost, stream));
  if (way == "destroy") CHECK(hipStreamDestroy(stream));
  if (way == "reset") CHECK(hipDeviceReset());
  if (way == "event") {
    CHECK(hipEventCreate(&done));
    CHECK(hipEventRecord(done, stream));
    CHECK(hipEventSynchronize(done));
  }
}

__global__ void exchange(int* values, int absent) {
  const auto grid = cooperative_groups::this_grid();
  int* own = static_cast<int*>(malloc(sizeof(int)));
  assert(own);
  values[blockIdx.x] = *own = 10 + blockIdx.x;
  if (blockIdx.x != absent) grid.sync();
  values[2 + blockIdx.x] = values[1 - blockIdx.x] - *own;
  free(own);
}

// Argument: the block that leaves the barrier out.
void gridSync() {
  DeviceArray<int> values(4);
  int *pointer = values, absent = atoi(arguments[0]);
  void* parameters[] = {&pointer, &absent};
  CHECK(hipLaunchCooperativeKernel(exchange, 2, 1, parameters, 0, nullptr));
  // A busy host cannot stand in for the block.
  while (absent >= 0 && hipStreamQuery(nullptr) == hipErrorNotReady) usleep(1000);
  EXPECT(values.read() == (std::vector{10, 11, 1, -1}));
}

__global__ void set(int* cell, int value) { *cell = value; }

// The scheduler can take the host's core away for longer than a launch takes, but not every time.
void forgetToWait() {
  int *cell, stale = 0;
  CHECK(hipHostMalloc(&cell, sizeof(int)));
  *cell = 0;
  for (int round = 1; round <= 20; ++round) {
    set<<<1, 1>>>(cell, round);
    stale += *static_cast<volatile int*>(cell) != round;
    waitForKernels();
    EXPECT(*cell == round);
  }
  EXPECT(stale > 0);
}

__global__ void copySlowly(const volatile int* from, int* to) {
  for (int i = 0; i < 2000; ++i) *to = *from;
}

// HIP 6.3 would give the first stream its block again while the second still reads it.
void reuseAcrossStreams() {
  DeviceArray<int> results(8);
  const hipStream_t first = newStream(), second = newStream();
  hipEvent_t written;
  CHECK(hipEventCreate(&written));
  for (int round = 0; round < 8; ++round) {
    int* block;
    CHECK(hipMallocAsync(&block, sizeof(int), first));
    set<<<1, 1, 0, first>>>(block, round);
    CHECK(hipEventRecord(written, first));
    CHECK(hipStreamWaitEvent(second, written));
    copySlowly<<<1, 1, 0, second>>>(block, results + round);
    CHECK(hipFreeAsync(block, second));
  }
  EXPECT(results.read() == sequence(8));
}

int main(int argc, char** argv) {
  return runScenario(argc, argv,
                     {{"slow-helper", slowHelper},
                      {"no-helper", noHelper},
                      {"grid-sync", gridSync},
                      {"forget", forgetToWait},
                      {"reuse", reuseAcrossStreams}});
}
