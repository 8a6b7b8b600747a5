// Objects that change between a launch and its kernel's start, or between the replays of a graph.
// Each mistake has a kernel of its own, and an object of its own size.
#include <hipsan.h>

#include "scenario.h"

// Findings on one line would count as one.
template <int kSize>
__global__ void store(char* bytes, int index);
#define STORE(size) template <> __global__ void store<size>(char* bytes, int index) { bytes[index] = 1; }
STORE(0)
STORE(101)
STORE(102)
STORE(103)
STORE(104)
STORE(105)
STORE(201)
STORE(202)
STORE(203)
STORE(205)
STORE(206)

// Its pointers are chosen at run time, so it looks them up in the base cache.
struct Table {
  char* pointers[2];
};

template <int kSize>
__global__ void storeThrough(Table table, int which, int index) {
  table.pointers[which][index] = 1;
}

template <int kSize>
__global__ void storeThroughUploaded(char* const* pointers, int index);
#define THROUGH(size) template <> __global__ void storeThroughUploaded<size>(char* const* to, int index) { to[0][index] = 1; }
THROUGH(0)
THROUGH(301)
THROUGH(302)
THROUGH(303)

__global__ void await(volatile int* flag) {
  while (*flag == 0) __builtin_amdgcn_s_sleep(2);
}

hipStream_t stream, other;

// What `work` queues on the stream starts only after it has returned.
template <typename Work>
void whileHeld(Work work) {
  int* flag;
  CHECK(hipHostMalloc(&flag, sizeof *flag));
  *flag = 0;
  await<<<1, 1, 0, stream>>>(flag);
  work();
  __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
  CHECK(hipStreamSynchronize(stream));
}

char* plain(size_t size) {
  char* block;
  CHECK(hipMalloc(&block, size));
  return block;
}

char* pooled(size_t size) {
  char* block;
  CHECK(hipMallocAsync(&block, size, stream));
  CHECK(hipStreamSynchronize(stream));
  return block;
}

char* marked(size_t size) {
  char* block = plain(4096) + 1024;
  hipsan_mark_allocated(block, size, 512);
  return block;
}

void freeElsewhere(char* block) {
  CHECK(hipFreeAsync(block, other));
  CHECK(hipStreamSynchronize(other));
}

template <int kSize>
hipGraphExec_t graphOf(char* block) {
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  store<kSize><<<1, 1, 0, stream>>>(block, 0);
  return endCapture(stream);
}

void replay(hipGraphExec_t graph) {
  CHECK(hipGraphLaunch(graph, stream));
  CHECK(hipStreamSynchronize(stream));
}

void freedBeforeTheLaunch() {
  char* block = plain(101);
  hipGraphExec_t graph = graphOf<101>(block);
  replay(graph);
  CHECK(hipFree(block));
  replay(graph);

  block = pooled(102);
  whileHeld([=] {
    store<0><<<1, 1, 0, stream>>>(block, 0);
    CHECK(hipFreeAsync(block, stream));
    store<102><<<1, 1, 0, stream>>>(block, 0);
  });

  block = marked(103);
  whileHeld([=] {
    store<0><<<1, 1, 0, stream>>>(block, 0);
    hipsan_mark_freed(block, stream);
    store<103><<<1, 1, 0, stream>>>(block, 0);
  });

  // Both replays have the same memory for their arguments, and only the second is wrong.
  block = pooled(104);
  graph = graphOf<104>(block);
  whileHeld([=] {
    CHECK(hipGraphLaunch(graph, stream));
    CHECK(hipFreeAsync(block, stream));
    CHECK(hipGraphLaunch(graph, stream));
  });

  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  CHECK(hipMallocAsync(&block, 105, stream));
  store<0><<<1, 1, 0, stream>>>(block, 104);
  CHECK(hipFreeAsync(block, stream));
  store<105><<<1, 1, 0, stream>>>(block, 0);
  graph = endCapture(stream);
  replay(graph);
  replay(graph);
}

void changedAfterTheLaunch() {
  char* block = pooled(201);
  whileHeld([=] {
    store<201><<<1, 1, 0, stream>>>(block, 0);
    freeElsewhere(block);
  });

  block = pooled(202);
  whileHeld([=] {
    store<202><<<1, 1, 0, stream>>>(block - 8, 8);
    freeElsewhere(block);
  });

  block = pooled(203);
  whileHeld([=, graph = graphOf<203>(block)] {
    CHECK(hipGraphLaunch(graph, stream));
    freeElsewhere(block);
  });

  block = pooled(204);
  whileHeld([=] {
    storeThrough<204><<<1, 1, 0, stream>>>({nullptr, block + 16}, 1, 0);
    freeElsewhere(block);
  });

  block = marked(300);
  whileHeld([=] {
    store<205><<<1, 1, 0, stream>>>(block, 205);
    hipsan_mark_allocated(block, 205, 512);
  });

  block = plain(4096) + 1024;
  whileHeld([=] {
    store<206><<<1, 1, 0, stream>>>(block, 206);
    hipsan_mark_allocated(block, 206, 512);
  });

  block = plain(4096) + 1024;
  whileHeld([=] {
    storeThrough<207><<<1, 1, 0, stream>>>({nullptr, block + 16}, 1, 207 - 16);
    hipsan_mark_allocated(block, 207, 512);
  });
}

// A pointer into a block is uploaded and used, so that the cache has it. Then the block changes.
template <int kSize, typename Change>
void changeUploaded(char* block, int index, Change change) {
  DeviceArray<char*> pointers(std::vector<char*>{block + 16});
  storeThroughUploaded<0><<<1, 1>>>(pointers, 0);
  waitForKernels();
  change(block);
  storeThroughUploaded<kSize><<<1, 1>>>(pointers, index);
  waitForKernels();
}

void changedAfterAnUpload() {
  changeUploaded<301>(plain(301), 301 - 16, [](char*) {});
  changeUploaded<302>(plain(4096) + 1024, 302 - 16, [](char* block) { hipsan_mark_allocated(block, 302, 512); });
  changeUploaded<303>(plain(303), 0, [](char* block) { CHECK(hipFree(block)); });
}

int main(int argc, char** argv) {
  stream = newStream(), other = newStream();
  return runScenario(argc, argv, {{"before", freedBeforeTheLaunch}, {"after", changedAfterTheLaunch},
                                  {"upload", changedAfterAnUpload}});
}
