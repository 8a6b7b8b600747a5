// Bad frees, use after a stream-ordered free, and leaks.
// targets: amd
// run: --check leak
// expect: bad-free at=interior object-size=64 offset=8
// expect: bad-free at=foreign message=host
// expect: bad-free at=variable name=counter
// expect: heap-use-after-free at=late access=write object-size=48 freed=async
// expect: heap-use-after-free at=fill access=write object-size=48 freed=async
// expect: double-free at=again object-size=48 freed=async
// expect: leak at=kept object-size=64 name=weights
// expect: leak at=loop space=pinned object-size=10 count=3 message="60 bytes"
// expect: leak at=pooled object-size=24
#include <hipsan.h>

#include "../../on_device.h"

__device__ int counter;

int main() {
  char *p, local;
  CHECK(hipMalloc(&p, 64));  // <- kept
  hipsan_set_name(p, "weights");
  EXPECT(hipFree(p + 8) == hipErrorInvalidValue);   // <- interior
  EXPECT(hipFree(&local) == hipErrorInvalidValue);  // <- foreign
  CHECK(hipGetSymbolAddress(reinterpret_cast<void**>(&p), HIP_SYMBOL(counter)));
  EXPECT(hipFree(p) == hipErrorInvalidValue);  // <- variable
  (void)hipGetLastError();

  // The stream is held up, so that the free is still queued when the host goes on.
  const hipStream_t stream = newStream();
  volatile int* gate;
  CHECK(hipHostMalloc((void**)&gate, sizeof(int)));
  *gate = 0;
  CHECK(hipMallocAsync(&p, 48, stream));
  ON_STREAM(stream, while (*gate == 0) __builtin_amdgcn_s_sleep(1));
  ON_STREAM(stream, p[0] = 1);
  CHECK(hipFreeAsync(p, stream));                                   // <- async
  ON_STREAM(stream, p[1] = 1);                                      // <- late
  EXPECT(hipMemsetAsync(p, 0, 4, stream) == hipErrorInvalidValue);  // <- fill
  EXPECT(hipFreeAsync(p, stream) == hipErrorInvalidValue);          // <- again
  *gate = 1;
  CHECK(hipHostFree((void*)gate));

#pragma nounroll
  for (int size = 10; size <= 30; size += 10) CHECK(hipHostMalloc(&p, size));  // <- loop
  CHECK(hipMallocAsync(&p, 24, stream));                                       // <- pooled
}
