// Races between waves and between blocks. One pair of threads makes each, whichever runs first.
// targets: amd
// run: --check race
// expect: data-race at=tile-write other=tile-read access=write other-access=read thread=3,0,0 other-thread=130,0,0
//   space=shared name=tile object-size=256 offset=12 declared=tile
// expect: data-race at=first-mark other=second-mark thread=0,0,0 other-thread=64,0,0 name=dynamic object-size=40 offset=5
// expect: data-race at=overwrite other=stale-read thread=1,0,0 block=2,0,0 other-thread=37,0,0 other-block=0,0,0
//   space=device offset=148 allocated=allocation
// expect: data-race at=unfenced other=last-block thread=0,0,0 block=1,0,0 name=partial
// expect: data-race at=block-fenced other=consumer thread=0,0,0 block=0,0,0 other-block=1,0,0
// expect: data-race at=reset other=count thread=0,0,0 other-access=atomic other-thread=100,0,0
// expect: data-race at=volatile-write other=volatile-read thread=70,0,0 other-thread=0,0,0
// expect: data-race at=put callers=put-call other=get thread=64,0,0 name=slots
// expect: data-race at=first-value other=same-value thread=0,0,0 other-thread=64,0,0
// expect: data-race at=after-two other=third-reader thread=0,0,0 block=3,0,0 other-block=1,0,0
// expect: data-race at=member other=members thread=0,0,0 block=1,0,0 other-thread=21,0,0 offset=340
// expect: data-race at=halo other=window thread=0,0,0 block=1,0,0 other-thread=31,0,0 offset=132
// expect: data-race at=tally other=early-total access=atomic thread=0,0,0 other-thread=64,0,0
#include "../../support.h"

__global__ void missingBarrier(int* out) {
  __shared__ int before[7];
  __shared__ int tile[64];  // <- tile
  if (threadIdx.x < 7) before[threadIdx.x] = 1;
  if (threadIdx.x < 64) tile[threadIdx.x] = threadIdx.x;  // <- tile-write
  if (threadIdx.x == 130) out[0] = tile[out[1] + 3];  // <- tile-read
  __syncthreads();
  out[2 + threadIdx.x] = before[threadIdx.x % 7];
}

__global__ void oneByte(int* out) {
  extern __shared__ char dynamic[];
  if (threadIdx.x == 0) dynamic[5] = 1;  // <- first-mark
  __threadfence_block();
  if (threadIdx.x == 64) dynamic[5 + out[1]] = 2;  // <- second-mark
  if (threadIdx.x == 128) dynamic[6] = 3;
  __syncthreads();
  out[2 + threadIdx.x] = dynamic[5];
}

__global__ void acrossBlocks(int* values, int* out) {
  if (blockIdx.x == 0) out[threadIdx.x] = values[threadIdx.x];  // <- stale-read
  __syncthreads();
  if (blockIdx.x == 2 && threadIdx.x == 1) values[37] = 9;  // <- overwrite
}

__device__ int partial[2];

__global__ void noFence(int* flag, int* out) {
  if (blockIdx.x == 1) {
    partial[1] = 4;  // <- unfenced
    atomicExch(flag, 1);
  } else {
    while (atomicAdd(flag, 0) == 0) {}
    __threadfence();
    *out = partial[1];  // <- last-block
  }
}

__global__ void fenceOfTheWrongScope(int* flag, int* message, int* out) {
  if (blockIdx.x == 0) {
    *message = 4;  // <- block-fenced
    __threadfence_block();
    atomicExch(flag, 1);
  } else {
    while (atomicAdd(flag, 0) == 0) {}
    __threadfence();
    *out = *message;  // <- consumer
  }
}

__global__ void plainAgainstAtomic(int* counter) {
  if (threadIdx.x == 0) *counter = 0;  // <- reset
  if (threadIdx.x == 100) atomicAdd(counter, 1);  // <- count
}

__global__ void volatileIsNoBarrier(int* out) {
  __shared__ volatile int sums[128];
  sums[threadIdx.x] = threadIdx.x;  // <- volatile-write
  if (threadIdx.x == 0) out[0] = sums[70];  // <- volatile-read
}

__device__ __noinline__ void put(int* slot, int value) { *slot = value; }  // <- put
__device__ __noinline__ int get(const int* slot) { return *slot; }  // <- get

__global__ void throughCalls(int* out) {
  __shared__ int slots[2];
  if (threadIdx.x == 64) put(&slots[1], 1);  // <- put-call
  if (threadIdx.x == 0) put(out, get(&slots[1]));
}

// The second wave stores what is there by then, but the first has stored something else before.
__global__ void sameValueInTheEnd(int* word, int* alias) {
  if (threadIdx.x == 0) *word = 1;  // <- first-value
  __threadfence_block();
  if (threadIdx.x % 64 == 0) *alias = 2;  // <- same-value
}

// The writer waits for the first and the last of three readers.
__global__ void oneReaderTooMany(int* value, int* done, int* out) {
  if (blockIdx.x == 3) {
    while (atomicAdd(done, 0) < 2) {}
    *value = 1;  // <- after-two
    return;
  }
  out[blockIdx.x] = *value;  // <- third-reader
  __threadfence();
  if (blockIdx.x != 1) atomicAdd(done, 1);
}

__global__ void everyFourthWord(int4* elements, int* out) {
  if (blockIdx.x == 0) out[threadIdx.x] = elements[threadIdx.x].y;  // <- members
  if (blockIdx.x == 1 && threadIdx.x == 0) elements[21].y = 1, elements[22].z = 1;  // <- member
}

__global__ void overlappingLoads(int* in, int* out) {
  int i = threadIdx.x;
  if (blockIdx.x == 0) out[i] = in[i] + in[i + 1] + in[i + 2];  // <- window
  if (blockIdx.x == 1 && i == 0) in[33] = 1;  // <- halo
}

// The reader's own atomic comes after the other, but has shown it nothing.
__global__ void totalTooEarly(int* total, int* out) {
  if (threadIdx.x % 64 == 0) atomicAdd(total, 1);  // <- tally
  if (threadIdx.x == 64) *out = *total;  // <- early-total
}

int main() {
  DeviceArray<int> out(258), flag(1), otherFlag(1), done(1), word(1);
  int* values;
  CHECK(hipMalloc(&values, 256));  // <- allocation
  missingBarrier<<<1, 192>>>(out);
  oneByte<<<1, 192, 40>>>(out);
  acrossBlocks<<<3, 64>>>(values, out);
  noFence<<<2, 1>>>(flag, out);
  fenceOfTheWrongScope<<<2, 1>>>(otherFlag, word, out);
  plainAgainstAtomic<<<1, 128>>>(word);
  volatileIsNoBarrier<<<1, 128>>>(out);
  throughCalls<<<1, 128>>>(out);
  sameValueInTheEnd<<<1, 128>>>(word, word);
  oneReaderTooMany<<<4, 1>>>(word, done, out);
  everyFourthWord<<<2, 32>>>(DeviceArray<int4>(32), out);
  overlappingLoads<<<2, 32>>>(values, out);
  totalTooEarly<<<1, 128>>>(word, out);
  waitForKernels();
}
