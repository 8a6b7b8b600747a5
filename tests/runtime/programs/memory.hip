#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenario.h"

constexpr size_t MiB = 1 << 20;

__global__ void store(int* cell, int value) { *cell = value; }

int fetch(const int* cell) {
  int value;
  CHECK(hipMemcpy(&value, cell, sizeof value, hipMemcpyDeviceToHost));
  return value;
}

void expectUsable(void* cell) {
  store<<<1, 1>>>(static_cast<int*>(cell), 7);
  CHECK(hipGetLastError());
  EXPECT(fetch(static_cast<int*>(cell)) == 7);
}

void distances() {
  char* blocks[16];
  for (char*& block : blocks) CHECK(hipMalloc(&block, 8192));
  for (int i = 1; i < 16; ++i) printf("%td\n", blocks[i] - blocks[i - 1]);
  expectUsable(blocks[15]);
}

void crowd() {
  expectUsable(newCell());
  std::vector<int*> blocks(atoi(arguments[0]));
  for (int*& block : blocks) CHECK(hipMalloc(&block, 100));
  for (size_t i = 0; i < blocks.size(); i += 2) CHECK(hipFree(blocks[i]));
  expectUsable(blocks[1]);
  expectUsable(blocks.back());
  int* large;
  CHECK(hipMalloc(&large, 100 * MiB));
  expectUsable(large);
}

// The limit comes once HIP has built its own kernels, for which it writes large files.
void smallFiles() {
  int channel[2];
  EXPECT(pipe(channel) == 0);
  hipIpcMemHandle_t handle;
  int* large;
  if (fork() == 0) {
    close(channel[1]);
    EXPECT(read(channel[0], &handle, sizeof handle) == sizeof handle);
    CHECK(hipIpcOpenMemHandle(reinterpret_cast<void**>(&large), handle, hipIpcMemLazyEnablePeerAccess));
    expectUsable(large + 1);
    exit(0);
  }
  rlimit before;
  EXPECT(getrlimit(RLIMIT_FSIZE, &before) == 0);
  expectUsable(newCell());
  const rlimit limit = {rlim_t(atoi(arguments[0])), before.rlim_max};
  EXPECT(setrlimit(RLIMIT_FSIZE, &limit) == 0);

  CHECK(hipMalloc(&large, 8 * MiB));
  EXPECT(fetch(large + MiB) == int(0xbebebebe));
  CHECK(hipIpcGetMemHandle(&handle, large));
  int status;
  EXPECT(write(channel[1], &handle, sizeof handle) == sizeof handle && wait(&status) > 0 && status == 0);
  EXPECT(fetch(large + 1) == 7);

  void* reserved;
  CHECK(hipMemAddressReserve(&reserved, 4 * MiB, 0, nullptr, 0));
  mapGranule(reserved, 4 * MiB);
  expectUsable(static_cast<char*>(reserved) + 3 * MiB);
  EXPECT(setrlimit(RLIMIT_FSIZE, &before) == 0);
}

size_t freeBytes() {
  size_t free, total;
  CHECK(hipMemGetInfo(&free, &total));
  return free;
}

// The argument is the number of blocks.
void takeAllThatIsFree() {
  const size_t count = atoi(arguments[0]), share = freeBytes() / count & ~size_t{4095};
  void* block;
  for (size_t i = 0; i < count; ++i) CHECK(hipMalloc(&block, share));
  EXPECT(freeBytes() < count * 4096);
  expectUsable(block);
}

// The argument is how many MiB are freed again before the first launch. HIP needs a few for itself.
void takeAllThatCanBeHad() {
  std::vector<void*> room(atoi(arguments[0]));
  for (void*& block : room) CHECK(hipMalloc(&block, MiB));
  void* last = nullptr;
  for (size_t bytes = 1024 * MiB; bytes >= 4096; bytes /= 8)
    for (void* block; hipMalloc(&block, bytes) == hipSuccess;) last = block;
  EXPECT(hipGetLastError() == hipErrorOutOfMemory);
  for (void* block : room) CHECK(hipFree(block));
  expectUsable(last);
}

void balance() {
  expectUsable(newCell());
  const size_t before = freeBytes();
  std::vector<void*> blocks(1000);
  for (void*& block : blocks) CHECK(hipMalloc(&block, 8192));
  EXPECT(freeBytes() == before - blocks.size() * 8192);
  for (void* block : blocks) CHECK(hipFree(block));
  EXPECT(freeBytes() == before);
}

// Prints a pool's four statistics after each step.
void poolStatistics() {
  const hipStream_t stream = newStream();
  const hipMemPool_t pool = newPool();
  const auto step = [=](hipError_t status) {
    CHECK(status);
    for (hipMemPoolAttr attribute : {hipMemPoolAttrUsedMemCurrent, hipMemPoolAttrUsedMemHigh,
                                     hipMemPoolAttrReservedMemCurrent, hipMemPoolAttrReservedMemHigh}) {
      uint64_t value;
      CHECK(hipMemPoolGetAttribute(pool, attribute, &value));
      printf("%lu ", value);
    }
    puts("");
  };
  const auto set = [=](hipMemPoolAttr attribute, uint64_t value) { return hipMemPoolSetAttribute(pool, attribute, &value); };
  void *small, *large;
  step(hipMallocFromPoolAsync(&small, 1000, pool, stream));
  step(hipMallocFromPoolAsync(&large, MiB, pool, stream));
  step(hipFreeAsync(large, stream));
  step(hipMallocFromPoolAsync(&large, MiB, pool, stream));
  step(hipFreeAsync(large, stream));
  step(hipStreamSynchronize(stream));
  step(set(hipMemPoolAttrUsedMemHigh, 0));
  step(set(hipMemPoolAttrReservedMemHigh, 0));
  step(set(hipMemPoolAttrReleaseThreshold, 2 * MiB));
  step(hipMallocFromPoolAsync(&large, 8192, pool, stream));
  step(hipFreeAsync(large, stream));
  step(hipStreamSynchronize(stream));
  step(hipMemPoolTrimTo(pool, 0));
}

void poolLimit() {
  hipMemPoolProps properties = {};
  properties.allocType = hipMemAllocationTypePinned;
  properties.location = {hipMemLocationTypeDevice, 0};
  properties.maxSize = 64 * MiB;
  hipMemPool_t pool;
  CHECK(hipMemPoolCreate(&pool, &properties));
  for (int round = 0; round < 2; ++round) {
    void *blocks[2], *extra;
    for (void*& block : blocks) CHECK(hipMallocFromPoolAsync(&block, 32 * MiB, pool, nullptr));
    EXPECT(hipMallocFromPoolAsync(&extra, MiB, pool, nullptr) == hipErrorOutOfMemory);
    EXPECT(hipGetLastError() == hipErrorOutOfMemory);
    for (void* block : blocks) CHECK(hipFreeAsync(block, nullptr));
  }
}

// A fault of the program's own goes to its handler. The one in the freed block does not.
void ownFaults() {
  static sigjmp_buf resume;
  signal(SIGSEGV, [](int) { siglongjmp(resume, 1); });
  int* managed;
  CHECK(hipMallocManaged(&managed, 40));
  CHECK(hipFree(managed));
  void* closed = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (void* address : {closed, static_cast<void*>(managed)}) {
    if (!sigsetjmp(resume, 1)) *static_cast<volatile int*>(address) = 1;
    puts("handled");
  }
}

void crash() {
  int* pinned;
  CHECK(hipHostMalloc(&pinned, 40));
  CHECK(hipHostFree(pinned));
  *reinterpret_cast<volatile int*>(atol(arguments[0])) = 1;
}

int main(int argc, char** argv) {
  return runScenario(argc, argv,
                     {{"distances", distances},
                      {"crowd", crowd},
                      {"small-files", smallFiles},
                      {"all-that-is-free", takeAllThatIsFree},
                      {"all-that-can-be-had", takeAllThatCanBeHad},
                      {"balance", balance},
                      {"pool-statistics", poolStatistics},
                      {"pool-limit", poolLimit},
                      {"own-faults", ownFaults},
                      {"crash", crash}});
}
