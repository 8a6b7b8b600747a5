// A test double of CUDA's runtime and driver. It prints the calls that matter, and aborts on one that would
// go wrong on a GPU. Device memory is host memory, and kernels run at the next wait.
#include "double.h"

#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

// Written by interception.rs: the ABI's offsets, and an encoded site table.
#include "layout.h"

#define REQUIRE(condition) \
  if (!(condition)) fprintf(stderr, "double: %s in %s\n", #condition, __func__), abort()

namespace {

struct Launch {
  const FakeKernel* kernel;
  dim3 grid, block;
  Behaviour behaviour;
  Span span;
};

const CUcontext kContext = CUcontext(0xc0);
const CUstream kPrivateStream = CUstream(0x50);

thread_local std::vector<CUcontext>* pushed = new std::vector<CUcontext>;
thread_local bool hasPrimaryContext;
thread_local CUstreamCaptureMode captureMode = CU_STREAM_CAPTURE_MODE_GLOBAL;
std::vector<Launch>&queue = *new std::vector<Launch>, &graph = *new std::vector<Launch>;
cudaStream_t capturing;
// What every call fails with, once the context is dead or the driver has shut down.
int failure;
cudaError_t lastError;
size_t stackLimit = 1024;
alignas(8) char moduleState[MODULE_SIZE];

template <typename T>
T& at(const void* base, size_t offset) {
  return *reinterpret_cast<T*>(uintptr_t(base) + offset);
}

void loadModule() {
  memset(moduleState, 0, sizeof moduleState);
  at<uint32_t>(moduleState, 0) = VERSION;
  at<uint32_t>(moduleState, MODULE_INFO_SIZE) = sizeof kInfo;
  at<const void*>(moduleState, MODULE_INFO) = kInfo;
}

cudaError_t start() {
  static bool started = (loadModule(), atexit([] { failure = CUDA_ERROR_DEINITIALIZED; }), true);
  hasPrimaryContext = started;
  return cudaError_t(failure);
}

CUresult inContext() {
  REQUIRE(!pushed->empty() && captureMode == CU_STREAM_CAPTURE_MODE_RELAXED);
  return CUresult(failure);
}

void publish(const Launch& launch, unsigned fault, uint64_t count) {
  char* device = at<char*>(moduleState, MODULE_DEVICE);
  REQUIRE(device && launch.block.x == BLOCK_THREADS);
  uint64_t index = at<uint64_t>(device, DEVICE_CLAIMED)++;
  char* record = at<char*>(device, DEVICE_RECORDS) + index * RECORD_SIZE;
  uint64_t module = at<uint32_t>(moduleState, MODULE_NUMBER);
  memset(record, 0, RECORD_SIZE);
  at<uint32_t>(record, RECORD_FAULT) = fault;
  at<uint64_t>(record, RECORD_LOCATION) = 1ull << 63 | module << 32 | launch.kernel->site;
  at<uint64_t>(record, RECORD_LAUNCH) = SHAPE_TOKEN;
  at<uint32_t>(record, RECORD_MODULE) = module;
  at<uint32_t>(record, RECORD_TALLY) = index;
  if (fault == FAULT_JUMP) {
    at<uint32_t>(record, RECORD_ORIGIN) = ORIGIN_TABLE;
    at<char*>(record, RECORD_OBJECT_BASE) = launch.span.data;
    at<char*>(record, RECORD_ADDRESS) = launch.span.data + launch.span.count;
    at<uint64_t>(record, RECORD_DISTANCE) = launch.span.count - 12;
    at<uint64_t>(record, RECORD_OBJECT_SIZE) = 100;
    at<uint64_t>(record, RECORD_LENGTH) = 4;
  }
  at<uint64_t*>(device, DEVICE_TALLIES)[2 * index + 1] = count;
  __atomic_store_n(&at<uint32_t>(record, 0), 1, __ATOMIC_RELEASE);
}

uint64_t* cacheEntry(const void* pointer) {
  uint32_t offset = uint32_t(uintptr_t(pointer)) * CACHE_MULTIPLIER >> 32 & at<uint32_t>(moduleState, MODULE_CACHE_MASK);
  return &at<uint64_t>(at<char*>(moduleState, MODULE_CACHE), offset);
}

void printRoom(const void* pointer) {
  const uint64_t* entry = cacheEntry(pointer);
  entry[1] == uintptr_t(pointer) ? printf("room %lu\n", entry[0]) : puts("miss");
}

const uint64_t* findAnswer(const void* pointer) {
  uint64_t address = uintptr_t(pointer), tag = TAG_SALT + uint32_t(address) * TAG_LOW + ((address >> 32) * TAG_HIGH << 32);
  const uint64_t* slot = &at<uint64_t>(at<char*>(moduleState, MODULE_DIRECTORY), tag >> SLOT_SHIFT & at<uint64_t>(moduleState, MODULE_DIRECTORY_MASK));
  return slot[0] == tag ? reinterpret_cast<const uint64_t*>(slot[1]) : nullptr;
}

void printReach(const uint64_t* answer) { answer ? printf("reach %lu %lu\n", answer[0], answer[1]) : puts("miss"); }

const uint64_t* keptAnswer;

int runQueue() {
  puts("wait");
  for (const Launch& launch : queue) {
    if (launch.behaviour == kOverflowThreeTimes) publish(launch, FAULT_OUT_OF_BOUNDS, 3);
    if (launch.behaviour == kPrintRoom) printRoom(launch.span.data);
    if (launch.behaviour == kPrintReach) printReach(findAnswer(launch.span.data));
    if (launch.behaviour == kKeepReach) printReach(keptAnswer);
    if (launch.behaviour == kJump) publish(launch, FAULT_JUMP, 1);
    while (launch.behaviour == kNeverEnd) pause();
    if (launch.behaviour == kTouchIllegalAddress) failure = cudaErrorIllegalAddress;
    if (launch.behaviour == kTrap) {
      // Another thread has claimed a record, and will never finish it.
      ++at<uint64_t>(at<char*>(moduleState, MODULE_DEVICE), DEVICE_CLAIMED);
      publish(launch, FAULT_TRAP, 1);
      failure = cudaErrorLaunchFailure;
    }
  }
  queue.clear();
  return failure;
}

void enqueue(const Launch& launch) {
  REQUIRE(!launch.kernel->isChecked || at<void*>(moduleState, MODULE_DEVICE));
  printf("launch %s\n", launch.kernel->name);
  if (launch.behaviour == kKeepReach) keptAnswer = findAnswer(launch.span.data);
  queue.push_back(launch);
}

cudaError_t launch(const void* kernel, dim3 grid, dim3 block, void** arguments, cudaStream_t stream) {
  if (grid.x == 0 || block.x > 1024) return start(), lastError = cudaErrorInvalidConfiguration;
  Launch launch = {static_cast<const FakeKernel*>(kernel), grid, block, *static_cast<Behaviour*>(arguments[0])};
  launch.span = *static_cast<Span*>(arguments[1]);
  stream && stream == capturing ? graph.push_back(launch) : enqueue(launch);
  return start();
}

template <typename T, typename U>
CUresult give(T* to, U value) {
  *to = T(value);
  return CUDA_SUCCESS;
}

CUresult copy(void* to, const void* from, size_t size, CUstream stream) {
  REQUIRE(stream == kPrivateStream);
  if (!inContext()) memcpy(to, from, size);
  return inContext();
}

}  // namespace

#define LAUNCHER(name)                                                                                  \
  cudaError_t name(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t, cudaStream_t stream) { \
    return launch(kernel, grid, block, arguments, stream);                                              \
  }
LAUNCHER(cudaLaunchKernel)
LAUNCHER(cudaLaunchKernel_ptsz)
LAUNCHER(cudaLaunchCooperativeKernel)
LAUNCHER(cudaLaunchCooperativeKernel_ptsz)

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* how, const void* kernel, void** arguments) {
  return launch(kernel, how->gridDim, how->blockDim, arguments, how->stream);
}
cudaError_t cudaLaunchKernelExC_ptsz(const cudaLaunchConfig_t* how, const void* kernel, void** arguments) {
  return launch(kernel, how->gridDim, how->blockDim, arguments, how->stream);
}
extern "C" unsigned __cudaPopCallConfiguration(dim3*, dim3*, size_t*, void*) { return 0; }
cudaError_t cudaGetLastError() { return std::exchange(lastError, cudaSuccess); }
const char* cudaGetErrorName(cudaError_t) { return "cudaErrorInvalidConfiguration"; }
cudaError_t cudaMalloc(void** block, size_t size) {
  printf("allocate %zu\n", size);
  *block = aligned_alloc(256, size);
  return start();
}
cudaError_t cudaFree(void*) { return puts("free"), start(); }
cudaError_t cudaMemset(void*, int, size_t size) { return printf("fill %zu\n", size), start(); }
cudaError_t cudaGetDevice(int* device) { return *device = 0, start(); }
cudaError_t cudaGetFuncBySymbol(cudaFunction_t* function, const void* kernel) { return give(function, kernel), start(); }
cudaError_t cudaDeviceSynchronize() { return cudaError_t(runQueue()); }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaError_t(runQueue()); }
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* out) { return give(out, stream && stream == capturing), start(); }
cudaError_t cudaDeviceReset() { return puts("reset"), loadModule(), cudaSuccess; }
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) { return capturing = stream, start(); }
cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t* out) { return capturing = nullptr, give(out, &graph), start(); }
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* out, cudaGraph_t from, unsigned long long) { return give(out, from), start(); }
cudaError_t cudaGraphLaunch(cudaGraphExec_t, cudaStream_t) {
  for (const Launch& launch : graph) enqueue(launch);
  return start();
}

CUresult cuCtxGetCurrent(CUcontext* out) { return give(out, hasPrimaryContext || !pushed->empty() ? kContext : nullptr); }
CUresult cuCtxPushCurrent(CUcontext context) { return pushed->push_back(context), CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext*) { return pushed->pop_back(), CUDA_SUCCESS; }
CUresult cuCtxSynchronize() { return CUresult(runQueue()); }
CUresult cuCtxGetDevice(CUdevice* out) { return give(out, 0); }
CUresult cuCtxGetLimit(size_t* out, CUlimit) { return give(out, stackLimit); }
CUresult cuCtxSetLimit(CUlimit, size_t bytes) { return printf("stack %zu\n", stackLimit = bytes), inContext(); }
CUresult cuDeviceGetAttribute(int* out, CUdevice_attribute which, CUdevice) {
  if (which == CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK) return give(out, 1024);
  return give(out, which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 8 : 6);
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) { return std::swap(*mode, captureMode), CUDA_SUCCESS; }
CUresult cuStreamCreate(CUstream* out, unsigned flags) {
  REQUIRE(flags == CU_STREAM_NON_BLOCKING);
  return give(out, kPrivateStream);
}
CUresult cuStreamSynchronize(CUstream stream) {
  REQUIRE(stream == kPrivateStream);
  return inContext();
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* out) { return give(out, stream == capturing); }
CUresult cuMemAlloc(CUdeviceptr* out, size_t size) { return give(out, memset(aligned_alloc(256, size), 0xa5, size)), inContext(); }
CUresult cuMemHostAlloc(void** out, size_t size, unsigned) { return give(out, memset(aligned_alloc(256, size), 0xa5, size)), inContext(); }
CUresult cuMemGetAddressRange(CUdeviceptr*, size_t*, CUdeviceptr) { return CUDA_ERROR_NOT_FOUND; }
CUresult cuMemFree(CUdeviceptr) { return inContext(); }
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  if (to - CUdeviceptr(moduleState) < sizeof moduleState) puts("bind");
  return copy(reinterpret_cast<void*>(to), from, size, stream);
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy(to, reinterpret_cast<void*>(from), size, stream);
}
CUresult cuPointerGetAttribute(void* out, CUpointer_attribute, CUdeviceptr) { return give(static_cast<CUcontext*>(out), kContext); }
CUresult cuFuncGetName(const char** out, CUfunction function) { return give(out, reinterpret_cast<FakeKernel*>(function)->name); }
CUresult cuFuncGetAttribute(int*, CUfunction_attribute, CUfunction) { return CUDA_ERROR_INVALID_VALUE; }
CUresult cuFuncGetModule(CUmodule* out, CUfunction function) { return give(out, function); }
CUresult cuModuleGetGlobal(CUdeviceptr* out, size_t*, CUmodule module, const char* name) {
  bool found = reinterpret_cast<FakeKernel*>(module)->isChecked && strcmp(name, "__hipsan_module") == 0;
  return found ? give(out, moduleState) : CUDA_ERROR_NOT_FOUND;
}
CUresult cuGraphGetNodes(CUgraph, CUgraphNode* nodes, size_t* count) {
  for (size_t i = 0; nodes && i < *count; ++i) give(&nodes[i], &graph[i]);
  return give(count, graph.size());
}
CUresult cuGraphNodeGetType(CUgraphNode, CUgraphNodeType* out) { return give(out, CU_GRAPH_NODE_TYPE_KERNEL); }
CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode, CUgraph*) { return CUDA_ERROR_INVALID_VALUE; }
#undef cuGraphKernelNodeGetParams
extern "C" CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS_v1* out) {
  auto& [kernel, grid, block, behaviour, span] = *reinterpret_cast<Launch*>(node);
  void** arguments = new void*[2]{&behaviour, &span};
  *out = {CUfunction(kernel), grid.x, grid.y, grid.z, block.x, block.y, block.z, 0, arguments};
  return CUDA_SUCCESS;
}
