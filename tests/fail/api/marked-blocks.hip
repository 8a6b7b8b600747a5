// Blocks that a program cuts from one allocation itself, and describes through hipsan.h.
// targets: amd
// expect: heap-buffer-overflow at=neighbour object-size=100 offset=300 name=left allocated=mark
// expect: heap-use-after-free at=stale object-size=200 freed=release
// expect: double-free at=again object-size=200 freed=release
// expect: heap-buffer-overflow at=smaller object-size=50 offset=50 allocated=reuse
// expect: heap-buffer-overflow at=copy object-size=50 size=51
// expect: bad-free at=inside object-size=50 offset=1
// expect: heap-buffer-overflow at=too-large object-size=1024 message="512 bytes"
// expect: heap-use-after-free at=whole object-size=1024 offset=256 freed=slab
#include <hipsan.h>

#include "../../on_device.h"

int main() {
  char* left;
  CHECK(hipMalloc(&left, 1024));
  char *right = left + 256, *unmarked = left + 512;
  const hipStream_t stream = newStream();
  hipsan_mark_allocated(left, 100, 256);  // <- mark
  hipsan_set_name(left, "left");
  hipsan_mark_allocated(right, 200, 256);
  ON_STREAM(stream, (left[99] = right[199] = unmarked[511] = 1));
  ON_STREAM(stream, left[300] = 1);  // <- neighbour

  hipsan_mark_freed(right, stream);  // <- release
  ON_STREAM(stream, right[0] = 1);   // <- stale
  CHECK(hipStreamSynchronize(stream));
  hipsan_mark_freed(right, stream);  // <- again

  hipsan_mark_allocated(right, 50, 256);  // <- reuse
  ON_STREAM(stream, right[50] = 1);       // <- smaller
  CHECK(hipStreamSynchronize(stream));
  EXPECT(hipMemset(right, 0, 51) == hipErrorInvalidValue);  // <- copy
  hipsan_mark_freed(right + 1, stream);                     // <- inside
  hipsan_mark_allocated(left + 768, 10, 512);               // <- too-large

  CHECK(hipFree(left));     // <- slab
  ON_DEVICE(right[0] = 1);  // <- whole
}
