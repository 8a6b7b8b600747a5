// The kernels of the suite beside this file, which calls them through ctypes. None is waited for.
#include <hip/hip_runtime.h>

__global__ void store(int* data, int index, int delay) {
  for (volatile int step = 0; step < delay;) step = step + 1;
  data[index] = 1;
}
__global__ void knownBad(int* data) { data[1] = 1; }
__global__ void stop() { __builtin_trap(); }
__global__ void await(volatile int* flag) {
  while (*flag == 0) {}
}

static int* allocate(int count) {
  int* data = nullptr;
  (void)hipMalloc(&data, count * sizeof(int));
  return data;
}

static int* flag;

extern "C" {
void launchStore(int count, int index, int delay) { store<<<1, 1>>>(allocate(count), index, delay); }
void launchKnownBad() { knownBad<<<1, 1>>>(allocate(1)); }
void launchTrap() { stop<<<1, 1>>>(); }
void launchTooWide() { store<<<1, 4096>>>(allocate(1), 0, 0); }
void launchWaiter() {
  (void)hipHostMalloc(&flag, sizeof(int));
  *flag = 0;
  await<<<1, 1>>>(flag);
}
void releaseWaiter() { __atomic_store_n(flag, 1, __ATOMIC_SEQ_CST); }
}
