// Programs that use the test double. The argument names one.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

#include "double.h"

const FakeKernel first = {"_Z5firstv", true, 0}, second = {"_Z6secondv", true, 1}, plain = {"_Z5plainv", false, 0};

Behaviour behaviour;
Span span;
void* arguments[] = {&behaviour, &span};

void launch(const FakeKernel& kernel, Behaviour chosen, cudaStream_t stream = nullptr) {
  behaviour = chosen;
  cudaLaunchKernel(&kernel, 1, 32, arguments, 0, stream);
}

void fromHere(const FakeKernel& kernel, Behaviour chosen) { launch(kernel, chosen); }
void fromThere(const FakeKernel& kernel, Behaviour chosen) { launch(kernel, chosen); }

void allocations() {
  void* block;
  cudaMalloc(&block, 100);
  cudaMemset(block, 0, 100);
  cudaMemset(block, 0, 101);
  cudaFree(block);
  cudaFree(block);
}

// Its destructor runs after the runtime has let go of CUDA.
struct Late {
  void* block = nullptr;
  ~Late() {
    if (block != nullptr) cudaFree(block);
  }
} late;

void leak() {
  void* block;
  cudaMalloc(&block, 10);
  cudaDeviceReset();
  cudaMalloc(&block, 20);
  cudaMalloc(&late.block, 30);
}

void launches() {
  for (auto form : {cudaLaunchKernel, cudaLaunchKernel_ptsz, cudaLaunchCooperativeKernel, cudaLaunchCooperativeKernel_ptsz})
    form(&first, 1, 32, arguments, 0, nullptr);
  cudaLaunchConfig_t configuration = {dim3(1), dim3(32)};
  for (auto form : {cudaLaunchKernelExC, cudaLaunchKernelExC_ptsz}) form(&configuration, &second, arguments);
  launch(plain, kBehave);
  cudaLaunchKernel(&first, 0, 32, arguments, 0, nullptr);
}

extern "C" unsigned __cudaPopCallConfiguration(dim3*, dim3*, size_t*, void*);

// As the stub of a <<<>>> does it.
void launchTooLarge(const FakeKernel& kernel) {
  __cudaPopCallConfiguration(nullptr, nullptr, nullptr, nullptr);
  cudaLaunchKernel(&kernel, 1, 2048, arguments, 0, nullptr);
}

void refused() {
  launchTooLarge(first);
  cudaGetLastError();
  cudaLaunchKernel(&first, 1, 2048, arguments, 0, nullptr);
  launchTooLarge(second);
}

void sameShape() {
  fromHere(first, kOverflowThreeTimes);
  fromThere(second, kBehave);
  cudaDeviceSynchronize();
  fromHere(second, kOverflowThreeTimes);
  fromThere(second, kBehave);
}

// Two calls in the code, as unrolling makes them, and one in the source.
#define TWICE(call) call, call

void unrolled() { TWICE(fromHere(first, kOverflowThreeTimes)); }

// The earlier launch's argument leads to the other object's start, and the later one's does not.
void jump() {
  char *from, *to;
  cudaMalloc(reinterpret_cast<void**>(&from), 100);
  cudaMalloc(reinterpret_cast<void**>(&to), 100);
  span = {size_t(to - from), from};
  launch(second, kBehave);
  span.count += 12;
  launch(first, kJump);
  cudaFree(from);
  cudaFree(to);
}

const cudaStream_t kSide = cudaStream_t(0x70);

// The graph of what `work` queues on that stream.
template <typename Work>
cudaGraphExec_t capture(Work work) {
  cudaGraph_t captured;
  cudaGraphExec_t executable;
  cudaStreamBeginCapture(kSide, cudaStreamCaptureModeGlobal);
  work();
  cudaStreamEndCapture(kSide, &captured);
  cudaGraphInstantiate(&executable, captured, 0);
  return executable;
}

// Here the same kernel has the argument that leads there, in a graph.
void jumpInGraph() {
  char *from, *to;
  cudaMalloc(reinterpret_cast<void**>(&from), 100);
  cudaMalloc(reinterpret_cast<void**>(&to), 100);
  cudaGraphExec_t executable = capture([&] {
    span = {size_t(to - from), from};
    launch(first, kBehave, kSide);
    span.count += 12;
    launch(first, kJump, kSide);
  });
  cudaGraphLaunch(executable, kSide);
  cudaFree(from);
  cudaFree(to);
}

// One kernel runs on while another stream's launches have more answers than there is room for.
void outlast() {
  constexpr int kLaunches = 40'000;
  char* arena;
  cudaMalloc(reinterpret_cast<void**>(&arena), kLaunches + 1);
  span.data = arena;
  launch(second, kKeepReach, kSide);
  for (int i = 1; i <= kLaunches; ++i) span.data = arena + i, launch(second, kBehave);
  cudaFree(arena);
}

void graph() {
  cudaGraphExec_t executable = capture([] { launch(first, kBehave, kSide), launch(plain, kBehave, kSide); });
  for (int i = 0; i < 3; ++i) cudaGraphLaunch(executable, kSide);
}

extern "C" void hipsan_mark_allocated(const void* block, size_t size, size_t capacity);

// `print` launches a kernel on a pointer into an arena of 1000 bytes.
template <typename Print>
void inArena(Print print) {
  char* arena;
  cudaMalloc(reinterpret_cast<void**>(&arena), 1000);
  for (int offset : {256, 260, 1008}) print(arena + offset, nullptr);
  cudaDeviceSynchronize();
  // The mark comes between the launch and the kernel's start. At 16 bytes from the pointer, it could get the same slot.
  print(arena + 256, nullptr);
  hipsan_mark_allocated(arena + 192, 148, 148);
  cudaDeviceSynchronize();
  print(arena + 256, nullptr);
  cudaDeviceSynchronize();

  cudaGraphExec_t executable = capture([&] { print(arena + 512, kSide); });
  cudaGraphLaunch(executable, kSide);
  cudaFree(arena);
  cudaGraphLaunch(executable, kSide);
}

void printRoom(char* pointer, cudaStream_t stream) {
  span.data = pointer;
  launch(first, kPrintRoom, stream);
}

void printReach(char* pointer, cudaStream_t stream) {
  span.data = pointer;
  launch(second, kPrintReach, stream);
}

void reset() {
  fromHere(first, kOverflowThreeTimes);
  cudaDeviceReset();
  fromThere(second, kOverflowThreeTimes);
}

// The kernel is still queued in the parent when the child exits.
void forked() {
  fromHere(first, kOverflowThreeTimes);
  fflush(stdout);
  if (fork() == 0) exit(5);
  int status;
  wait(&status);
  printf("child %d\n", WEXITSTATUS(status));
}

void stop(Behaviour how) {
  fromHere(first, kOverflowThreeTimes);
  fromThere(second, how);
  cudaDeviceSynchronize();
  puts("went on");
}

int main(int, char** argv) {
  auto is = [&](const char* name) { return strcmp(argv[1], name) == 0; };
  if (is("allocations")) allocations();
  if (is("leak")) leak();
  if (is("launches")) launches();
  if (is("refused")) refused();
  if (is("same-shape")) sameShape();
  if (is("graph")) graph();
  if (is("seeds")) inArena(printRoom);
  if (is("answers")) inArena(printReach);
  if (is("unrolled")) unrolled();
  if (is("jump")) jump();
  if (is("jump-in-graph")) jumpInGraph();
  if (is("outlast")) outlast();
  if (is("reset")) reset();
  if (is("sudden-exit")) fromHere(first, kOverflowThreeTimes), _exit(0);
  if (is("fork")) forked();
  if (is("endless")) launch(first, kNeverEnd);
  if (is("trap")) stop(kTrap);
  if (is("illegal-address")) stop(kTouchIllegalAddress);
}
