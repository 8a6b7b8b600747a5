// Uses hipsan.h as a test framework would.
#include <hipsan.h>

#include "scenario.h"

constexpr unsigned LONG = 300'000;

__global__ void store(int* cells, int index) { cells[index] = 1; }
__global__ void leftOut(int* cells) { cells[1] = 1; }
__global__ void await(volatile int* flag) {
  while (*flag == 0) {}
}

// Far more tests hit one line than a tally has neighbours.
void repeats() {
  hipsan_set_label("0");
  int* cell = newCell();
  for (size_t test = 0; test < 300; test++) {
    if (test > 0) hipsan_set_label(std::to_string(test).c_str());
    store<<<1, 1>>>(cell, 1);
    leftOut<<<1, 1>>>(cell);
    CHECK(hipDeviceSynchronize());
    EXPECT(hipsan_finding_count() == 3 * test + 1);
    store<<<1, 2>>>(cell, 1);
    EXPECT(hipsan_settle(LONG) && hipsan_finding_count() == 3 * test + 3);
  }
  hipsan_set_label(nullptr);
  store<<<1, 1>>>(cell, 1);
  CHECK(hipDeviceSynchronize());
}

void settles() {
  int *cell = newCell(), *flag;
  hipStream_t stream;
  hipGraph_t graph;
  CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  store<<<1, 1, 0, stream>>>(cell, 0);
  EXPECT(hipsan_settle(LONG));
  CHECK(hipStreamEndCapture(stream, &graph));

  EXPECT(hipSetDevice(-1) == hipErrorInvalidDevice);
  EXPECT(hipsan_settle(LONG) && hipGetLastError() == hipErrorInvalidDevice);

  CHECK(hipHostMalloc(&flag, sizeof(int)));
  *flag = 0;
  await<<<1, 1>>>(flag);
  EXPECT(!hipsan_settle(10) && !hipsan_settle(-1u));
  __atomic_store_n(flag, 1, __ATOMIC_SEQ_CST);
  while (!hipsan_settle(LONG)) {}
}

// For a build by another compiler.
void marks() {
  char* slab;
  CHECK(hipMalloc(&slab, 1024));
  hipsan_mark_allocated(slab, 10, 256);
  hipsan_set_label("plain");
  (void)hipMemset(slab, 0, 11);
  EXPECT(hipsan_finding_count() == 1);
}

int main(int argc, char** argv) {
  return runScenario(argc, argv, {{"repeats", repeats}, {"settles", settles}, {"marks", marks}});
}
