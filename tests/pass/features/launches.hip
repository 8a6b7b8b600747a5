// Streams, events, graphs, a cooperative launch and printf work, and every launch among them is checked.
// targets: amd
// stdout: thread 69 of block 1 has 2.5 apples
#include "../../support.h"

#include <hip/hip_cooperative_groups.h>

constexpr int blocks = 4, threads = 128, count = blocks * threads;

// Steps with different addends do not commute, so the result shows their order.
__global__ void step(int* values, int addend) {
  int& value = values[blockIdx.x * blockDim.x + threadIdx.x];
  value = 3 * value + addend;
}

// Each round moves every value to the next block.
__global__ void rotate(int* values, int rounds) {
  auto grid = cooperative_groups::this_grid();
  for (int round = 0, i = grid.thread_rank(); round < rounds; ++round) {
    int value = values[i];
    grid.sync();
    values[(i + threads) % count] = value;
    grid.sync();
  }
}

__global__ void greet(const char* fruit) {
  if (blockIdx.x == 1 && threadIdx.x == 69)
    printf("thread %d of block %d has %.1f %s\n", int(threadIdx.x), int(blockIdx.x), 2.5, fruit);
}

// Runs steps 1, 2 and 3, the second on another stream.
static void enqueueSteps(hipStream_t main, hipStream_t side, hipEvent_t fork, hipEvent_t join, int* values) {
  step<<<blocks, threads, 0, main>>>(values, 1);
  CHECK(hipEventRecord(fork, main));
  CHECK(hipStreamWaitEvent(side, fork, 0));
  step<<<blocks, threads, 0, side>>>(values, 2);
  CHECK(hipEventRecord(join, side));
  CHECK(hipStreamWaitEvent(main, join, 0));
  step<<<blocks, threads, 0, main>>>(values, 3);
}

static void streamsAndGraphs() {
  hipStream_t main, side;
  hipEvent_t fork, join;
  for (hipStream_t* stream : {&main, &side}) CHECK(hipStreamCreateWithFlags(stream, hipStreamNonBlocking));
  for (hipEvent_t* event : {&fork, &join}) CHECK(hipEventCreate(event));
  DeviceArray<int> values(sequence(count));
  int* pinned;
  CHECK(hipHostMalloc(&pinned, count * sizeof(int)));

  enqueueSteps(main, side, fork, join, values);
  CHECK(hipStreamSynchronize(main));
  float milliseconds = 0;
  CHECK(hipEventElapsedTime(&milliseconds, fork, join));
  EXPECT(milliseconds > 0);

  hipGraph_t graph;
  hipGraphExec_t runnable;
  CHECK(hipStreamBeginCapture(main, hipStreamCaptureModeGlobal));
  enqueueSteps(main, side, fork, join, values);
  CHECK(hipMemcpyAsync(pinned, values, count * sizeof(int), hipMemcpyDeviceToHost, main));
  CHECK(hipStreamEndCapture(main, &graph));
  CHECK(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
  for (int replay = 0; replay < 2; ++replay) CHECK(hipGraphLaunch(runnable, main));
  CHECK(hipStreamSynchronize(main));

  for (int i = 0; i < count; ++i) {
    int expected = i;
    for (int done = 0; done < 9; ++done) expected = 3 * expected + done % 3 + 1;
    EXPECT(pinned[i] == expected);
  }
  CHECK(hipGraphExecDestroy(runnable));
  CHECK(hipGraphDestroy(graph));
  CHECK(hipHostFree(pinned));
}

static void gridSync() {
  DeviceArray<int> values(sequence(count));
  int *pointer = values, rounds = 3;
  void* arguments[] = {&pointer, &rounds};
  CHECK(hipLaunchCooperativeKernel(rotate, blocks, threads, arguments, 0, nullptr));
  std::vector<int> rotated = values.read();
  for (int i = 0; i < count; ++i) EXPECT(rotated[(i + rounds * threads) % count] == i);
}

int main() {
  streamsAndGraphs();
  gridSync();
  DeviceArray<char> fruit(std::vector<char>{'a', 'p', 'p', 'l', 'e', 's', 0});
  greet<<<2, threads>>>(fruit);
  waitForKernels();
  puts("ok");
}
