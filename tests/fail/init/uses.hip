// Each use of an undefined value, from each kind of memory. One thread makes each mistake.
// targets: amd
// run: --check init
// expect: uninitialized-read at=branch other=branch-read message=branch thread=40,0,0 access=read size=4
//   space=device object-size=256 offset=160 allocated=allocation
// expect: uninitialized-read at=uniform message=branch thread=0,0,0 offset=160
// expect: uninitialized-read at=address message=address thread=40,0,0 offset=160
// expect: uninitialized-read at=computed other=staged message=computed thread=23,0,0 space=device offset=160
// expect: uninitialized-read at=later-kernel other=copy thread=45,0,0 offset=160 allocated=allocation
// expect: uninitialized-read at=atomic thread=0,0,0 access=atomic offset=160
// expect: uninitialized-read at=last-byte thread=6,0,0 size=1 offset=6
// expect: uninitialized-read at=bins thread=5,0,0 space=shared name=bins object-size=32 offset=20 declared=bins-declared
// expect: uninitialized-read at=local thread=0,0,0 space=stack name=squares object-size=400 offset=36 declared=squares
// expect: uninitialized-read at=leftover other=lent thread=0,0,0 space=stack name=scratch object-size=160 offset=8
// expect: uninitialized-read at=heap thread=0,0,0 space=device-heap object-size=24 offset=16 allocated=malloc
// expect: uninitialized-read at=one-byte-left thread=0,0,0 object-size=4
#include "../../support.h"

constexpr int N = 64, HOLE = 40;

__global__ void branch(const int* flags, int* out) {
  int flag = flags[threadIdx.x];  // <- branch-read
  if (flag != 0)  // <- branch
    out[threadIdx.x] = 1;
}

__global__ void uniformBranch(const int* flags, int* out) {
  if (flags[HOLE] == 7)  // <- uniform
    atomicAdd(out, 1);
}

__global__ void address(const int* indices, int* out) {
  out[indices[threadIdx.x] & 15] = 1;  // <- address
}

__global__ void throughLds(const int* values, int* out) {
  __shared__ int staged[N];
  staged[threadIdx.x] = values[threadIdx.x];  // <- staged
  __syncthreads();
  out[threadIdx.x] = 3 * staged[N - 1 - threadIdx.x];  // <- computed
}

__global__ void shift(const int* from, int* to) { to[threadIdx.x + 5] = from[threadIdx.x]; }  // <- copy

__global__ void square(float* values) { values[threadIdx.x] *= values[threadIdx.x]; }  // <- later-kernel

__global__ void count(int* counters) { atomicAdd(&counters[HOLE], 1); }  // <- atomic

__global__ void upperCase(char* text) { text[threadIdx.x] -= 32; }  // <- last-byte

__global__ void histogram(int* out) {
  __shared__ int bins[8];  // <- bins-declared
  if (threadIdx.x != 5) bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&bins[threadIdx.x], 1);  // <- bins
  __syncthreads();
  out[threadIdx.x] = bins[threadIdx.x];
}

__global__ void localArray(int* out, int n) {
  int squares[100];  // <- squares
  for (int i = 0; i < n; ++i) squares[i] = i * i;
  *out = squares[n] + 1;  // <- local
}

__device__ __noinline__ void fill(int* values, int count) {
  for (int i = 0; i < count; ++i) values[i] = i;
}

__device__ __noinline__ int element(const int* values, int index) { return values[index]; }  // <- lent

__device__ __noinline__ int third(int count) {
  int scratch[40];
  fill(scratch, count);
  return element(scratch, 2);
}

// The second call finds on the stack what the first has left there.
__global__ void reusedFrame(int* out, int count) {
  out[0] = third(count) + 1;
  out[1] = third(count - 1) + 1;  // <- leftover
}

__global__ void heapBlock(int* out, int count) {
  int* block = (int*)malloc(24);  // <- malloc
  fill(block, count);
  *out = block[count] + 1;  // <- heap
  free(block);
}

__global__ void threeOfFourBytes(unsigned char* pixel) { pixel[threadIdx.x] = 7; }

__global__ void wholePixel(const unsigned* pixel, int* out) {
  unsigned bytes = *pixel;
  out[0] = (bytes & 0xffffff) + 1;
  out[2] = (bytes >> 24) + 1;  // <- one-byte-left
}

int main() {
  DeviceArray<int> out(N + 5), copy(N + 5);
  int* holed;
  char* text;
  CHECK(hipMalloc(&holed, N * sizeof(int)));  // <- allocation
  CHECK(hipMemset(holed, 0, HOLE * sizeof(int)));
  CHECK(hipMemset(holed + HOLE + 1, 0, (N - HOLE - 1) * sizeof(int)));
  CHECK(hipMalloc(&text, 8));
  CHECK(hipMemcpy(text, "abcdef", 6, hipMemcpyHostToDevice));
  branch<<<1, N>>>(holed, out);
  uniformBranch<<<1, 1>>>(holed, out);
  address<<<1, N>>>(holed, out);
  throughLds<<<1, N>>>(holed, out);
  shift<<<1, N>>>(holed, copy);
  square<<<1, N>>>((float*)(int*)copy);
  count<<<1, 1>>>(holed);
  upperCase<<<1, 7>>>(text);
  histogram<<<1, 8>>>(out);
  localArray<<<1, 1>>>(out, 9);
  reusedFrame<<<1, 1>>>(out, 3);
  heapBlock<<<1, 1>>>(out, 4);
  CHECK(hipMalloc(&text, 4));
  threeOfFourBytes<<<1, 3>>>((unsigned char*)text);
  wholePixel<<<1, 1>>>((unsigned*)text, out);
  waitForKernels();
}
