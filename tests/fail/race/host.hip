// The host uses memory that it has given to queued work, and has not waited for.
// targets: emulator
// run: --check race
// expect: data-race at=read other=square access=read other-access=write space=managed offset=20
//   message=hipStreamSynchronize
// expect: data-race at=refill other=upload access=write other-access=read space=pinned offset=128
// expect: data-race at=size other=size-download
// expect: data-race at=save other=download offset=0
// expect: data-race at=registered other-access=write
// expect: data-race at=variable other=total name=total
// expect: data-race at=callback other=last-download
#include <unistd.h>

#include "../../support.h"

__managed__ int total;
volatile int sink;

__global__ void square(int* values) { values[threadIdx.x] = threadIdx.x * threadIdx.x; }  // <- square
__global__ void count() { atomicAdd(&total, 1); }  // <- total

void readFirst(void* values) { sink = *(int*)values; }  // <- callback

int main() {
  hipStream_t stream, other;
  int *managed, *pinned;
  CHECK(hipStreamCreate(&stream));
  CHECK(hipStreamCreate(&other));
  CHECK(hipMallocManaged(&managed, 256));
  CHECK(hipHostMalloc(&pinned, 256));
  DeviceArray<int> device(sequence(64));

  square<<<1, 64, 0, stream>>>(managed);
  CHECK(hipStreamSynchronize(other));
  sink = managed[5];  // <- read
  waitForKernels();

  // Only the second half of the page's data is on its way.
  CHECK(hipMemcpyAsync(device, pinned + 32, 128, hipMemcpyHostToDevice, stream));  // <- upload
  for (int i = 0; i < 64; ++i) ((volatile int*)pinned)[i] = i + 1;  // <- refill
  waitForKernels();

  CHECK(hipMemcpyAsync(pinned, device + 40, 4, hipMemcpyDeviceToHost, stream));  // <- size-download
  sink = *pinned;  // <- size
  waitForKernels();
  EXPECT(*pinned == 40);

  int ends[2];
  EXPECT(pipe(ends) == 0);
  CHECK(hipMemcpyAsync(pinned, device, 256, hipMemcpyDeviceToHost, stream));  // <- download
  EXPECT(write(ends[1], pinned, 256) == 256);  // <- save
  waitForKernels();

  // It shares its page with the rest of the heap, so only the change shows.
  std::vector<int> small(64);
  CHECK(hipHostRegister(small.data(), 256, 0));
  CHECK(hipMemcpyAsync(device, small.data(), 256, hipMemcpyHostToDevice, stream));  // <- registered
  small[9] = 1;
  CHECK(hipHostUnregister(small.data()));

  count<<<1, 64, 0, stream>>>();
  sink = total;  // <- variable
  waitForKernels();

  CHECK(hipMemcpyAsync(pinned, device, 256, hipMemcpyDeviceToHost, stream));  // <- last-download
  CHECK(hipLaunchHostFunc(other, readFirst, pinned));
  waitForKernels();
}
