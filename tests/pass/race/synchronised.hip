// Every way in which waves and blocks may order their accesses.
// targets: amd
// run: --check race,init,sync
// amd-variant: -gz -gdwarf-3
#include "../../support.h"

constexpr int THREADS = 256, BLOCKS = 12;

__device__ unsigned arrivals;

// With `everyoneFences`, the fence and the atomic are in different waves.
__global__ void lastBlockSums(int* parts, int* total, bool everyoneFences) {
  __shared__ bool isLast;
  parts[blockIdx.x * THREADS + threadIdx.x] = 1;
  if (everyoneFences) __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    if (!everyoneFences) __threadfence();
    isLast = atomicAdd(&arrivals, 1) == gridDim.x - 1;
  }
  __syncthreads();
  if (!isLast) return;
  if (threadIdx.x == 100) arrivals = 0;
  int sum = 0;
  for (int block = 0; block < gridDim.x; ++block) sum += parts[block * THREADS + THREADS - 1 - threadIdx.x];
  atomicAdd(total, sum);
}

__global__ void chainThroughVolatileFlags(int* sums, volatile int* ready) {
  if (threadIdx.x != 0) return;
  int before = 0;
  if (blockIdx.x > 0) {
    while (ready[blockIdx.x - 1] == 0) {}
    __threadfence();
    before = sums[blockIdx.x - 1] + sums[0] - 1;
  }
  sums[blockIdx.x] = before + 1;
  __threadfence();
  ready[blockIdx.x] = 1;
}

__global__ void chainThroughReleaseAndAcquire(int* sums, int* ready) {
  if (threadIdx.x != 0) return;
  while (blockIdx.x > 0 && !__hip_atomic_load(&ready[blockIdx.x - 1], __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT)) {}
  sums[blockIdx.x] = blockIdx.x > 0 ? sums[blockIdx.x - 1] + 1 : 1;
  __hip_atomic_store(&ready[blockIdx.x], 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
}

// Each block moves its part down by one block, once the flag says that the one before has read its own.
__global__ void shiftInPlace(int* values, int* haveRead) {
  int* own = values + (blockIdx.x + 1) * THREADS + threadIdx.x;
  int value = *own;
  __syncthreads();
  if (threadIdx.x == 0) {
    __hip_atomic_store(&haveRead[blockIdx.x], 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
    while (blockIdx.x > 0 && !__hip_atomic_load(&haveRead[blockIdx.x - 1], __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)) {}
  }
  __syncthreads();
  own[-THREADS] = value;
}

__global__ void countUnderLock(int* lock, int* count) {
  if (threadIdx.x % warpSize != 0) return;
  while (atomicCAS(lock, 0, 1) != 0) {}
  __threadfence();
  *count += warpSize;
  __threadfence();
  atomicExch(lock, 0);
}

__global__ void handOverInLds(int* out) {
  __shared__ int message, flag;
  if (threadIdx.x == 0) flag = 0;
  __syncthreads();
  if (threadIdx.x == 200) {
    message = 7 + blockIdx.x;
    __threadfence_block();
    __hip_atomic_store(&flag, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
  }
  if (threadIdx.x == 0) {
    while (!__hip_atomic_load(&flag, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP)) {}
    __threadfence_block();
    out[blockIdx.x] = message;
  }
}

__global__ void storeTheSameValue(int* found, int size) {
  __shared__ int copy;
  if (threadIdx.x == 0) copy = 0;
  __syncthreads();
  copy = size;
  __syncthreads();
  found[threadIdx.x % 4] = copy;
}

__global__ void reduceInLockstep(int* out) {
  __shared__ volatile int sums[32];
  sums[threadIdx.x] = 1;
  for (int half = 16; half > 0; half /= 2)
    if (threadIdx.x < half) sums[threadIdx.x] = sums[threadIdx.x] + sums[threadIdx.x + half];
  if (threadIdx.x == 0) out[blockIdx.x] = sums[0];
}

// Each wave has one byte of every word.
__global__ void interleaveBytes(unsigned char* bytes) {
  __shared__ unsigned char staged[THREADS];
  int mine = threadIdx.x % 64 * 4 + threadIdx.x / 64;
  staged[mine] = threadIdx.x;
  __syncthreads();
  bytes[threadIdx.x * gridDim.x + blockIdx.x] = staged[threadIdx.x];
}

// Each block writes its own member of every element, and reads three neighbours in one load.
__global__ void ownMembers(int4* elements, const int* in) {
  (&elements[threadIdx.x].x)[blockIdx.x] = in[threadIdx.x] + in[threadIdx.x + 1] + in[threadIdx.x + 2];
}

// The compiler makes a loop of the first, and the second is the usual one by hand.
__global__ void compareAndSwap(float* sum, int* largest) {
  atomicAdd(sum, 1.0f);
  int old = *largest, assumed;
  do {
    assumed = old;
    old = atomicCAS(largest, assumed, max(assumed, int(blockIdx.x * THREADS + threadIdx.x)));
  } while (old != assumed);
}

// The blocks are large, so that the heap soon hands out again what another block has freed.
__global__ void reuseHeap() {
  volatile int* block = (int*)malloc(1 << 16);
  block[0] = blockIdx.x;
  free((void*)block);
}

__global__ void print() {
  if (threadIdx.x % warpSize == 0) printf("%s", "");
}

int main() {
  CHECK(hipDeviceSetLimit(hipLimitMallocHeapSize, 1 << 20));
  for (bool everyoneFences : {false, true}) {
    DeviceArray<int> parts(BLOCKS * THREADS), total(1);
    lastBlockSums<<<BLOCKS, THREADS>>>(parts, total, everyoneFences);
    EXPECT(total.read()[0] == BLOCKS * THREADS);
  }
  DeviceArray<int> out(BLOCKS), ready(BLOCKS), released(BLOCKS), lock(1), count(1), largest(1);
  chainThroughVolatileFlags<<<BLOCKS, 64>>>(out, ready);
  EXPECT(out.read().back() == BLOCKS);
  chainThroughReleaseAndAcquire<<<BLOCKS, 64>>>(out, released);
  EXPECT(out.read().back() == BLOCKS);
  DeviceArray<int> shifted(sequence((BLOCKS + 1) * THREADS));
  shiftInPlace<<<BLOCKS, THREADS>>>(shifted, DeviceArray<int>(BLOCKS));
  EXPECT(shifted.read()[3 * THREADS] == 4 * THREADS);
  countUnderLock<<<BLOCKS, THREADS>>>(lock, count);
  EXPECT(count.read()[0] == BLOCKS * THREADS);
  handOverInLds<<<2, THREADS>>>(out);
  EXPECT(out.read()[1] == 8);
  storeTheSameValue<<<BLOCKS, THREADS>>>(out, 5);
  EXPECT(out.read()[3] == 5);
  reduceInLockstep<<<2, 32>>>(out);
  EXPECT(out.read()[1] == 32);
  DeviceArray<unsigned char> bytes(3 * THREADS);
  interleaveBytes<<<3, THREADS>>>(bytes);
  EXPECT(bytes.read()[3] == 64);
  DeviceArray<int4> elements(THREADS);
  ownMembers<<<4, THREADS>>>(elements, DeviceArray<int>(sequence(THREADS + 2)));
  EXPECT(elements.read()[5].w == 18);
  DeviceArray<float> sum(1);
  compareAndSwap<<<2, THREADS>>>(sum, largest);
  EXPECT(sum.read()[0] == 2 * THREADS && largest.read()[0] == 2 * THREADS - 1);
  reuseHeap<<<64, 1>>>();
  print<<<BLOCKS, THREADS>>>();
  waitForKernels();
  puts("ok");
}
