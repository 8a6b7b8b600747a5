// Barriers that some threads never reach because they have returned, and waits that do end.
// targets: amd
// run: --check race,init,sync
#include <hip/hip_cooperative_groups.h>

#include <chrono>
#include <thread>

#include "../../support.h"

constexpr int THREADS = 256;

__global__ void returnEarly(int* out, int n) {
  __shared__ int values[THREADS];
  int i = threadIdx.x;
  if (i >= n) return;
  values[i] = i;
  __syncthreads();
  out[i] = values[n - 1 - i];
}

// The optimiser makes one store of the two.
__global__ void storeAndReturn(int* out, int n) {
  __shared__ int values[THREADS];
  int i = threadIdx.x;
  if (i >= n) {
    out[i] = -1;
    return;
  }
  values[i] = i;
  __syncthreads();
  out[i] = values[n - 1 - i];
}

__device__ __noinline__ void wait() { __syncthreads(); }

__global__ void halveTheThreads(int* out) {
  __shared__ int sums[THREADS];
  sums[threadIdx.x] = 1;
  for (int half = THREADS / 2; half > 0; half /= 2) {
    wait();
    if (threadIdx.x >= half) return;
    sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  *out = sums[0];
}

__global__ void untilAllAgree(int* out) {
  int steps = 0;
  while (__syncthreads_or(steps < threadIdx.x % 5)) ++steps;
  out[threadIdx.x] = steps + __syncthreads_count(threadIdx.x < 3);
}

__global__ void acrossTheGrid(int* values, int* out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  values[i] = i;
  cooperative_groups::this_grid().sync();
  out[i] = values[THREADS - 1 - i];
}

__global__ void awaitTheHost(volatile int* flag) {
  if (threadIdx.x == 0)
    while (*flag == 0) {}
  __syncthreads();
}

__global__ void awaitTheClock() {
  for (long long end = wall_clock64() + 20'000'000; wall_clock64() < end;) {}
}

int main() {
  DeviceArray<int> out(THREADS), values(THREADS);
  returnEarly<<<1, THREADS>>>(out, 100);
  EXPECT(out.read()[0] == 99);
  storeAndReturn<<<1, THREADS>>>(out, 75);
  EXPECT(out.read()[0] == 74 && out.read()[75] == -1);
  halveTheThreads<<<1, THREADS>>>(out);
  EXPECT(out.read()[0] == THREADS);
  untilAllAgree<<<1, THREADS>>>(out);
  EXPECT(out.read()[0] == 7);
  int *from = values, *to = out;
  void* arguments[] = {&from, &to};
  CHECK(hipLaunchCooperativeKernel(acrossTheGrid, dim3(2), dim3(THREADS / 2), arguments, 0, nullptr));
  EXPECT(out.read()[0] == THREADS - 1);

  volatile int* flag;
  CHECK(hipHostMalloc((void**)&flag, sizeof(int)));
  *flag = 0;
  awaitTheHost<<<1, THREADS>>>(flag);
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  *flag = 1;
  awaitTheClock<<<1, 1>>>();
  waitForKernels();
  puts("ok");
}
