// Races that take two devices, or a program that ends without ever waiting.
#include "scenario.h"

__global__ void fill(int* out) { out[threadIdx.x] = 1; }
__global__ void count(int* total) { atomicAdd(total, 1); }
__global__ void countForAll(int* total) { atomicAdd_system(total, 1); }

// Each allocation has a size of its own, which tells the findings apart.
int* managed(int bytes) {
  int* memory;
  CHECK(hipMallocManaged(&memory, bytes));
  return memory;
}

template <typename Work>
void onBoth(Work work) {
  for (int device : {0, 1}) CHECK(hipSetDevice(device)), work();
  for (int device : {0, 1}) CHECK(hipSetDevice(device)), waitForKernels();
}

void devices() {
  int *filled = managed(256), *narrow = managed(4), *wide = managed(8), *handed = managed(260), *own[2];
  onBoth([=] { fill<<<1, 64>>>(filled); });
  onBoth([=] { count<<<1, 64>>>(narrow); });
  onBoth([=] { countForAll<<<1, 64>>>(wide); });

  hipEvent_t done;
  CHECK(hipMalloc(&own[1], 264));
  CHECK(hipEventCreate(&done));
  fill<<<1, 64>>>(handed);
  CHECK(hipEventRecord(done));
  CHECK(hipSetDevice(0));
  CHECK(hipStreamWaitEvent(nullptr, done, 0));
  fill<<<1, 64>>>(handed);

  CHECK(hipMalloc(&own[0], 264));
  fill<<<1, 64>>>(own[0]);
  CHECK(hipMemcpyPeer(own[1], 1, own[0], 0, 256));
  CHECK(hipSetDevice(1));
  fill<<<1, 64>>>(own[1]);
}

void neverWaits() {
  hipStream_t stream;
  int *device, *pinned;
  CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  CHECK(hipMalloc(&device, 256));
  fill<<<1, 64>>>(device);
  fill<<<1, 64, 0, stream>>>(device);
  if (!arguments[0]) return;
  CHECK(hipHostMalloc(&pinned, 4));
  CHECK(hipMemcpyAsync(pinned, newCell(), 4, hipMemcpyDeviceToHost));
  EXPECT(*pinned == 0);
}

int main(int argc, char** argv) { return runScenario(argc, argv, {{"devices", devices}, {"never-waits", neverWaits}}); }
