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

int main(int argc, char** argv) {
  return runScenario(argc, argv, {{"distances", distances}, {"crowd", crowd}, {"small-files", smallFiles}});
}
