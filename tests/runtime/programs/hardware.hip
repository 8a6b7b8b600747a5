// Scenarios that run with hardware.c, whose functions they look up by name.
#include <dlfcn.h>
#include <sys/mman.h>

#include <thread>

#include "scenario.h"

#define SHIM(name, type) reinterpret_cast<type>(dlsym(RTLD_DEFAULT, name))

__device__ int lonely;

__global__ void store(int* values, int index) { values[index] = 1; }
__global__ void storeToVariable() { lonely = 1; }
__global__ void allocate(void** block) { *block = malloc(8); }
__global__ void trap() { __builtin_trap(); }

__attribute__((no_sanitize("address"))) __global__ void storeUnchecked(int* cell) { *cell = 1; }

void fault() {
  store<<<1, 1>>>(newCell(), 1);
  storeUnchecked<<<1, 1>>>(reinterpret_cast<int*>(0x123400000000));
  waitForKernels();
}

void roundTrips() {
  setenv("HIPSAN_EMULATOR_LAYOUT", "packed", 1);
  const auto copies = SHIM("copiesSoFar", int (*)());
  int *cell = newCell(), *blocks[200];
  store<<<1, 1>>>(cell, 0);
  const int atStart = copies();
  for (int i = 0; i < 200; ++i) store<<<1, 1>>>(cell, 0);
  EXPECT(atStart > 0 && copies() == atStart);
  // A record, a slot of the cache and a run of entries each, and now and then a new node.
  for (int*& block : blocks) CHECK(hipMalloc(&block, 1000));
  const int allocated = copies();
  EXPECT(allocated - atStart < 4 * 200);
  for (int* block : blocks) CHECK(hipFree(block));
  EXPECT(copies() - allocated <= 2 * 200);
}

// Without SDMA a copy may wait behind the program's, which wait for its streams.
void noCopies() {
  setenv("HSA_ENABLE_SDMA", "0", 1);
  const auto copies = SHIM("copiesSoFar", int (*)());
  int* block;
  store<<<1, 1>>>(newCell(), 0);
  const int atStart = copies();
  CHECK(hipMallocAsync(&block, 40, nullptr));
  store<<<1, 1>>>(block, 10);
  CHECK(hipFreeAsync(block, nullptr));
  waitForKernels();
  EXPECT(copies() == atStart);
}

// The block is live in each replay, and only there.
void graphBlock() {
  const hipStream_t stream = newStream();
  int* block;
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  CHECK(hipMallocAsync(&block, 40, stream));
  store<<<1, 1, 0, stream>>>(block, 0);
  CHECK(hipFreeAsync(block, stream));
  const hipGraphExec_t runnable = endCapture(stream);
  for (int round = 0; round < 2; ++round) {
    for (int replay = 0; replay < 3; ++replay) CHECK(hipGraphLaunch(runnable, stream));
    store<<<1, 1, 0, stream>>>(block, 0);
    CHECK(hipStreamSynchronize(stream));
  }
}

void pools() {
  DeviceArray<void*> block(1);
  allocate<<<1, 1>>>(block);
  constexpr int kCoarseGrained = 4;
  EXPECT(SHIM("poolFlagsAt", int (*)(void*))(block.read()[0]) == kCoarseGrained);
  EXPECT(SHIM("fineAllocationsSoFar", int (*)())() > 0);
}

// Managed blocks, one live and one in quarantine, whose addresses the host gets after a reset.
void resetManaged() {
  int* blocks[2];
  for (int*& block : blocks) {
    CHECK(hipMallocManaged(&block, 8));
    store<<<1, 1>>>(block, 1);
  }
  CHECK(hipFree(blocks[1]));
  CHECK(hipDeviceReset());
  for (int* block : blocks) {
    EXPECT(mmap(block, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == block);
  }
  char host[100];
  for (int* block : blocks) CHECK(hipMemcpy(host, block, sizeof host, hipMemcpyHostToHost));
}

void unseenTrap() {
  trap<<<1, 1>>>();
  waitForKernels();
}

// Arguments: a function of the shim's that tells of an error, and the error.
void failure() {
  store<<<1, 1>>>(newCell(), 0);
  waitForKernels();
  SHIM(arguments[0], void (*)(unsigned))(strtoul(arguments[1], nullptr, 0));
}

void launchSlowly(int* cell, hipStream_t stream) {
  SHIM("slowThisThread", void (*)())();
  store<<<1, 2, 0, stream>>>(cell, 1);
}

// The main thread rings the doorbell of a queue in which an earlier packet is still being written.
void overtake() {
  setenv("GPU_MAX_HW_QUEUES", "1", true);
  int* cell = newCell();
  const hipStream_t streams[] = {newStream(), newStream()};
  for (hipStream_t stream : streams) store<<<1, 1, 0, stream>>>(cell, 0);
  waitForKernels();
  std::thread slow(launchSlowly, cell, streams[0]);
  SHIM("waitForSlowThreadsSlot", void (*)())();
  storeToVariable<<<1, 1, 0, streams[1]>>>();
  slow.join();
  waitForKernels();
}

__attribute__((no_sanitize("address"), disable_sanitizer_instrumentation)) __global__ void trapUnchecked() {
  asm volatile("s_trap 2");
}

void uncheckedTrap() {
  store<<<1, 1>>>(newCell(), 0);
  trapUnchecked<<<1, 1>>>();
  waitForKernels();
}

// Argument: whether the runtime sees the call.
void graphicsBuffer() {
  using Map = int (*)(uint32_t, void*, int, uint32_t, size_t, size_t*, int**, void*, void*);
  int* buffer;
  size_t size;
  CHECK(hipFree(nullptr));
  if (arguments[0] == std::string("seen")) {
    EXPECT(SHIM("hsa_amd_interop_map_buffer_with_size", Map)(0, nullptr, 0, 0, 4096, &size, &buffer, nullptr, nullptr) == 0);
  } else {
    buffer = SHIM("mapBuffer", int* (*)())();
  }
  store<<<1, 1>>>(buffer, 1023);
  waitForKernels();
  EXPECT(buffer[1023] == 1);
}

__device__ int paths(int steps) { return steps < 2 ? 1 : paths(steps - 1) + paths(steps - 2); }
__global__ void recurse(int* cell, int steps) { *cell = paths(steps); }

void stackSizes() {
  int* cell = newCell();
  for (size_t limit : {1024, 3000, 2000}) {
    if (limit != 1024) CHECK(hipDeviceSetLimit(hipLimitStackSize, limit));
    recurse<<<1, 1>>>(cell, 3);
    EXPECT(SHIM("lastStackSize", uint32_t (*)())() == 4 * limit);
    size_t told;
    CHECK(hipDeviceGetLimit(&told, hipLimitStackSize));
    EXPECT(told == limit);
  }
  waitForKernels();
}

void noAllocation() {
  storeToVariable<<<1, 1>>>();
  waitForKernels();
}

int main(int argc, char** argv) {
  return runScenario(argc, argv,
                     {{"fault", fault},
                      {"round-trips", roundTrips},
                      {"no-copies", noCopies},
                      {"graph-block", graphBlock},
                      {"pools", pools},
                      {"reset-managed", resetManaged},
                      {"trap", unseenTrap},
                      {"failure", failure},
                      {"overtake", overtake},
                      {"unchecked-trap", uncheckedTrap},
                      {"graphics-buffer", graphicsBuffer},
                      {"stack-sizes", stackSizes},
                      {"no-allocation", noAllocation}});
}
