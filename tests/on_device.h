// Runs a statement in a kernel of one thread, so that a test can put each mistake on a line of its own.
#pragma once

#include "support.h"

template <typename Body>
__global__ void runBody(Body body) {
  body();
}

#define ON_STREAM(stream, statement) runBody<<<1, 1, 0, stream>>>([=] __device__() { statement; })
#define ON_DEVICE(statement) (ON_STREAM(0, statement), waitForKernels())

// Physical memory of one granule, mapped at `address` for the first device. The mapping keeps it alive.
inline void mapGranule(void* address, size_t granule) {
  hipMemAllocationProp properties = {};
  properties.type = hipMemAllocationTypePinned;
  properties.location = {hipMemLocationTypeDevice, 0};
  hipMemGenericAllocationHandle_t handle;
  CHECK(hipMemCreate(&handle, granule, &properties, 0));
  CHECK(hipMemMap(address, granule, 0, handle, 0));
  const hipMemAccessDesc access = {properties.location, hipMemAccessFlagsProtReadWrite};
  CHECK(hipMemSetAccess(address, granule, &access, 1));
  CHECK(hipMemRelease(handle));
}

inline hipStream_t newStream() {
  hipStream_t stream;
  CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  return stream;
}

inline hipGraphExec_t endCapture(hipStream_t stream) {
  hipGraph_t graph;
  hipGraphExec_t runnable;
  CHECK(hipStreamEndCapture(stream, &graph));
  CHECK(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
  return runnable;
}

inline hipMemPool_t newPool() {
  hipMemPoolProps properties = {};
  properties.allocType = hipMemAllocationTypePinned;
  properties.location = {hipMemLocationTypeDevice, 0};
  hipMemPool_t pool;
  CHECK(hipMemPoolCreate(&pool, &properties));
  return pool;
}
