// Random programs of streams, events, graphs and host accesses, against a model that keeps every edge.
// Each has no race, or ends with its first. The arguments are the first seed and the number of programs.
#include <hipsan.h>

#include <bitset>
#include <functional>
#include <random>

#include "../../support.h"

// The last cells are managed, and share a page. The last stream is the thread's own.
constexpr int CELLS = 6, DEVICE_CELLS = 4, STREAMS = 6, EVENTS = 3, STEPS = 40, NONE = -1;
constexpr bool IS_BLOCKING[STREAMS] = {true, true, true, false, false, true};
int4* cells[CELLS];
hipStream_t streams[STREAMS];
std::mt19937 generator;

int below(int limit) { return generator() % limit; }

__global__ void touch(const int4* from, int4* to) {
  if (from && from->x + from->w == -7) __builtin_trap();
  if (to) *to = make_int4(1, 2, 3, 4);
}

// A set of steps, by their numbers.
using Steps = std::bitset<512>;

struct Model {
  struct Step {
    int read, written;
  };
  std::vector<Step> steps;
  Steps host, onStream[STREAMS], atEvent[EVENTS];
  bool races = false;

  // Gives `before` and the new step.
  Steps add(Steps before, int read, int written) {
    for (size_t old = 0; old < steps.size(); ++old) {
      auto [oldRead, oldWritten] = steps[old];
      bool conflicts = (written != NONE && (written == oldRead || written == oldWritten)) || (read != NONE && read == oldWritten);
      races |= conflicts && !before[old];
    }
    steps.push_back({read, written});
    return before.set(steps.size() - 1);
  }

  Steps awaitedWith(int stream) const {
    Steps all = onStream[stream];
    for (int other = 0; other < STREAMS; ++other)
      if (stream == 0 && IS_BLOCKING[other]) all |= onStream[other];
    return all;
  }

  Steps beforeNext(int stream) const { return host | awaitedWith(stream) | (IS_BLOCKING[stream] ? onStream[0] : Steps()); }
};

// A kernel, a fill or a copy.
struct Work {
  int kind = below(3), read = NONE, written = NONE;
  int4 *from = nullptr, *to = nullptr;

  Work() {
    int cell = below(CELLS);
    if (kind == 2 || (kind == 0 && below(3))) from = cells[read = cell];
    if (kind != 0 || !from) to = cells[written = (cell + 1 + below(CELLS - 1)) % CELLS];
  }

  void queue(hipStream_t stream) const {
    if (kind == 0) touch<<<1, 1, 0, stream>>>(from, to);
    if (kind == 1) CHECK(hipMemsetAsync(to, 0, 16, stream));
    if (kind == 2) CHECK(hipMemcpyAsync(to, from, 16, hipMemcpyDefault, stream));
  }

  hipGraphNode_t addTo(hipGraph_t graph, const std::vector<hipGraphNode_t>& after) {
    hipGraphNode_t node;
    void* arguments[] = {&from, &to};
    hipKernelNodeParams kernel{dim3(1), nullptr, (void*)touch, dim3(1), arguments, 0};
    hipMemsetParams fill{to, 1, 1, 0, 0, 16};
    if (kind == 0) CHECK(hipGraphAddKernelNode(&node, graph, after.data(), after.size(), &kernel));
    if (kind == 1) CHECK(hipGraphAddMemsetNode(&node, graph, after.data(), after.size(), &fill));
    if (kind == 2) CHECK(hipGraphAddMemcpyNode1D(&node, graph, after.data(), after.size(), to, from, 16, hipMemcpyDefault));
    return node;
  }
};

hipEvent_t events[EVENTS];
std::vector<hipGraphExec_t> runnables;

std::function<void()> launchGraph(Model& model, int stream) {
  std::vector<Work> works(2 + below(4));
  std::vector<std::vector<int>> edges(works.size());
  std::vector<Steps> ends;
  Steps start = model.beforeNext(stream);
  for (size_t node = 0; node < works.size(); ++node) {
    Steps before = start;
    for (size_t earlier = 0; earlier < node; ++earlier)
      if (below(2)) edges[node].push_back(earlier), before |= ends[earlier];
    ends.push_back(model.add(before, works[node].read, works[node].written));
    model.onStream[stream] |= ends.back();
  }
  return [=]() mutable {
    hipGraph_t graph;
    CHECK(hipGraphCreate(&graph, 0));
    std::vector<hipGraphNode_t> nodes;
    for (size_t node = 0; node < works.size(); ++node) {
      std::vector<hipGraphNode_t> after;
      for (int earlier : edges[node]) after.push_back(nodes[earlier]);
      nodes.push_back(works[node].addTo(graph, after));
    }
    CHECK(hipGraphInstantiate(&runnables.emplace_back(), graph, nullptr, nullptr, 0));
    CHECK(hipGraphDestroy(graph));
    CHECK(hipGraphLaunch(runnables.back(), streams[stream]));
  };
}

// Makes a random step in the model, and gives the calls that make it on the device.
std::function<void()> step(Model& model) {
  int stream = below(STREAMS), event = below(EVENTS), cell = below(CELLS);
  hipStream_t handle = streams[stream];
  switch (below(24)) {
    case 0 ... 3:
      model.atEvent[event] = model.onStream[stream] = model.beforeNext(stream);
      return [=] { CHECK(hipEventRecord(events[event], handle)); };
    case 4 ... 7:
      model.onStream[stream] = model.beforeNext(stream) | model.atEvent[event];
      return [=] { CHECK(hipStreamWaitEvent(handle, events[event], 0)); };
    case 8:
      model.host |= model.awaitedWith(stream);
      return [=] { CHECK(hipStreamSynchronize(handle)); };
    case 9:
      model.host |= model.atEvent[event];
      return [=] { while (hipEventQuery(events[event]) != hipSuccess) (void)hipGetLastError(); };
    case 10:
      model.host = model.onStream[0] = model.add(model.beforeNext(0), cell, NONE);
      return [=] {
        int4 pageable;
        CHECK(hipMemcpy(&pageable, cells[cell], 16, hipMemcpyDefault));
      };
    case 11 ... 12: {
      int shared = DEVICE_CELLS + below(CELLS - DEVICE_CELLS), writes = below(2);
      model.host = model.add(model.host, shared, writes ? shared : NONE);
      volatile int* word = &cells[shared]->x;
      return [=] { writes ? void(*word = 1) : void(int(*word)); };
    }
    case 13 ... 14:
      return launchGraph(model, stream);
    default: {
      Work work;
      model.onStream[stream] = model.add(model.beforeNext(stream), work.read, work.written);
      return [=] { work.queue(handle); };
    }
  }
}

// Says whether the program has a race.
bool runProgram() {
  Model model;
  for (hipEvent_t& event : events) CHECK(hipEventCreate(&event));
  int firstThatMayRace = below(2 * STEPS);
  for (int made = 0; made < STEPS && !model.races;) {
    Model next = model;
    std::function<void()> calls = step(next);
    if (next.races && made < firstThatMayRace) continue;
    calls(), model = next, ++made;
  }
  waitForKernels();
  for (hipEvent_t event : events) CHECK(hipEventDestroy(event));
  for (; !runnables.empty(); runnables.pop_back()) CHECK(hipGraphExecDestroy(runnables.back()));
  return model.races;
}

int main(int, char** arguments) {
  int4 *device, *managed;
  CHECK(hipMalloc(&device, DEVICE_CELLS * 16));
  CHECK(hipMallocManaged(&managed, (CELLS - DEVICE_CELLS) * 16));
  for (int cell = 0; cell < CELLS; ++cell) cells[cell] = cell < DEVICE_CELLS ? device + cell : managed + cell - DEVICE_CELLS;
  for (int stream = 1; stream < STREAMS - 1; ++stream)
    CHECK(hipStreamCreateWithFlags(&streams[stream], IS_BLOCKING[stream] ? hipStreamDefault : hipStreamNonBlocking));
  streams[STREAMS - 1] = hipStreamPerThread;
  int first = atoi(arguments[1]), count = atoi(arguments[2]), racing = 0;
  for (int seed = first; seed < first + count; ++seed) {
    generator.seed(seed);
    size_t before = hipsan_finding_count();
    bool races = runProgram();
    if (races != (hipsan_finding_count() > before)) printf("seed %d: the model finds %s\n", seed, races ? "a race" : "none");
    racing += races;
  }
  EXPECT(racing > count / 4 && racing < 3 * count / 4);
  puts("ok");
}
