// As much of CUDA's runtime and driver as the test programs and hipsan call. Device memory is host memory, and each
// call does its work at once. The kernels are in the library that KERNELS names.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "launch.h"

namespace {

const CUcontext kContext = CUcontext(0xc0);

struct Variable {
  const char* name;
  size_t size;
};

struct Allocation {
  size_t bytes;
  // With a neighbour, so it is never freed.
  bool isShared;
};

struct Configuration {
  dim3 grid, block;
  size_t sharedBytes;
  cudaStream_t stream;
};

// By their addresses on the host. They are never destroyed, since hipsan still asks at exit.
auto& kernels = *new std::map<const void*, const char*>;
auto& variables = *new std::map<const void*, Variable>;
auto& allocations = *new std::map<char*, Allocation>;
std::mutex allocator;
// Where the next small block goes, if it is to follow one.
char* adjacent;
thread_local Configuration configuration;
// What every call fails with once a kernel has trapped.
cudaError_t failure;

void* find(const std::string& name) {
  static void* const library = dlopen(getenv("KERNELS"), RTLD_NOW);
  if (!library) abort();
  return dlsym(library, name.c_str());
}

char* addressOf(const void* symbol) { return static_cast<char*>(find(variables.at(symbol).name)); }

template <typename T, typename U>
CUresult give(T* to, U value) {
  *to = T(value);
  return CUDA_SUCCESS;
}

// A block is not cleared. As may happen on a GPU, it follows a small one of the driver's with no gap, and no other.
template <typename T>
cudaError_t allocate(T* block, size_t bytes, bool isDrivers = false) {
  constexpr size_t kAlignment = 4096, kSmall = 64 << 10, kMostFilled = 16 << 20;
  const std::lock_guard turn(allocator);
  const bool isSmall = bytes <= kSmall, leads = isDrivers && isSmall, follows = adjacent && isSmall && !leads;
  char* start = follows ? adjacent : static_cast<char*>(aligned_alloc(kAlignment, leads ? 2 * kSmall : bytes));
  if (!start) return cudaErrorMemoryAllocation;
  adjacent = leads ? start + (bytes + 511) / 512 * 512 : nullptr;
  allocations[start] = {bytes, leads || follows};
  give(block, memset(start, 0xa5, std::min(bytes, kMostFilled)));
  return failure;
}

cudaError_t release(void* block) {
  const std::lock_guard turn(allocator);
  const auto gone = allocations.extract(static_cast<char*>(block));
  if (gone && !gone.mapped().isShared) free(block);
  return failure;
}

cudaError_t copy(void* to, const void* from, size_t bytes) {
  if (!failure) memmove(to, from, bytes);
  return failure;
}

}  // namespace

// What clang's stubs call.
extern "C" {
void** __cudaRegisterFatBinary(void*) { return nullptr; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterFunction(void**, const void* stub, const char* name) { kernels[stub] = name; }
void __cudaRegisterVar(void**, const void* symbol, const char* name, const char*, int, size_t size) { variables[symbol] = {name, size}; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t sharedBytes, cudaStream_t stream) {
  configuration = {grid, block, sharedBytes, stream};
  return 0;
}

unsigned __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* sharedBytes, cudaStream_t* stream) {
  *grid = configuration.grid, *block = configuration.block;
  *sharedBytes = configuration.sharedBytes, *stream = configuration.stream;
  return 0;
}
}

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments, size_t sharedBytes, cudaStream_t) {
  static std::mutex device;
  const std::lock_guard turn(device);
  if (failure) return failure;
  const auto entry = reinterpret_cast<void (*)(void**)>(find(std::string("launch.") + kernels.at(stub)));
  const Launch launch = {entry, arguments, {grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, unsigned(sharedBytes)};
  if (!reinterpret_cast<decltype(&cpu_run)>(find("cpu_run"))(launch)) failure = cudaErrorLaunchFailure;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** block, size_t bytes) { return allocate(block, bytes); }
cudaError_t cudaMallocManaged(void** block, size_t bytes, unsigned) { return allocate(block, bytes); }
cudaError_t cudaMallocAsync(void** block, size_t bytes, cudaStream_t) { return allocate(block, bytes); }
cudaError_t cudaHostAlloc(void** block, size_t bytes, unsigned) { return allocate(block, bytes); }
cudaError_t cudaMallocPitch(void** block, size_t* pitch, size_t width, size_t height) {
  return allocate(block, (*pitch = (width + 511) / 512 * 512) * height);
}
cudaError_t cudaFree(void* block) { return release(block); }
cudaError_t cudaFreeAsync(void* block, cudaStream_t) { return release(block); }
cudaError_t cudaFreeHost(void* block) { return release(block); }
cudaError_t cudaHostRegister(void*, size_t, unsigned) { return failure; }
cudaError_t cudaHostUnregister(void*) { return failure; }
cudaError_t cudaHostGetDevicePointer(void** out, void* pointer, unsigned) { return give(out, pointer), failure; }
cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind) { return copy(to, from, bytes); }
cudaError_t cudaMemset(void* to, int value, size_t bytes) { return memset(to, value, bytes), failure; }

cudaError_t cudaGetSymbolAddress(void** out, const void* symbol) { return give(out, addressOf(symbol)), failure; }
cudaError_t cudaGetSymbolSize(size_t* out, const void* symbol) { return give(out, variables.at(symbol).size), failure; }
cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind) {
  return copy(to, addressOf(symbol) + offset, bytes);
}
cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset, cudaMemcpyKind) {
  return copy(addressOf(symbol) + offset, from, bytes);
}
cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes, size_t offset, cudaMemcpyKind, cudaStream_t) {
  return copy(addressOf(symbol) + offset, from, bytes);
}

cudaError_t cudaGetLastError() { return failure; }
cudaError_t cudaGetDevice(int* out) { return give(out, 0), failure; }
cudaError_t cudaGetFuncBySymbol(cudaFunction_t* out, const void* stub) { return give(out, stub), failure; }
cudaError_t cudaDeviceGetAttribute(int* out, cudaDeviceAttr which, int) { return give(out, which == cudaDevAttrPageableMemoryAccess), failure; }
cudaError_t cudaDeviceSetLimit(cudaLimit, size_t) { return failure; }
cudaError_t cudaDeviceSynchronize() { return failure; }
cudaError_t cudaStreamCreate(cudaStream_t* out) { return give(out, new char), failure; }
cudaError_t cudaStreamDestroy(cudaStream_t) { return failure; }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return failure; }
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* out) { return give(out, 0), failure; }
cudaError_t cudaEventCreate(cudaEvent_t* out) { return give(out, new char), failure; }
cudaError_t cudaEventDestroy(cudaEvent_t) { return failure; }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return failure; }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return failure; }
cudaError_t cudaEventElapsedTime(float* out, cudaEvent_t, cudaEvent_t) { return give(out, 0), failure; }

CUresult cuCtxGetCurrent(CUcontext* out) { return give(out, kContext); }
CUresult cuCtxPushCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext*) { return CUDA_SUCCESS; }
CUresult cuCtxSynchronize() { return CUresult(failure); }
CUresult cuCtxGetDevice(CUdevice* out) { return give(out, 0); }
CUresult cuCtxGetLimit(size_t* out, CUlimit) { return give(out, 1024); }
CUresult cuCtxSetLimit(CUlimit, size_t) { return CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int* out, CUdevice_attribute which, CUdevice) {
  return give(out, which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : 0);
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode*) { return CUDA_SUCCESS; }
CUresult cuStreamCreate(CUstream* out, unsigned) { return CUresult(cudaStreamCreate(out)); }
CUresult cuStreamSynchronize(CUstream) { return CUresult(failure); }
CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* out) { return give(out, 0); }
CUresult cuMemAlloc(CUdeviceptr* out, size_t bytes) { return CUresult(allocate(out, bytes, true)); }
CUresult cuMemHostAlloc(void** out, size_t bytes, unsigned) { return CUresult(allocate(out, bytes)); }
CUresult cuMemFree(CUdeviceptr block) { return CUresult(release(reinterpret_cast<void*>(block))); }
CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  const std::lock_guard turn(allocator);
  auto found = allocations.upper_bound(reinterpret_cast<char*>(address));
  if (found == allocations.begin() || address - CUdeviceptr((--found)->first) >= found->second.bytes) return CUDA_ERROR_NOT_FOUND;
  return give(base, found->first), give(size, found->second.bytes);
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream) {
  return CUresult(copy(reinterpret_cast<void*>(to), from, bytes));
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream) {
  return CUresult(copy(to, reinterpret_cast<void*>(from), bytes));
}
CUresult cuPointerGetAttribute(void* out, CUpointer_attribute, CUdeviceptr) { return give(static_cast<CUcontext*>(out), kContext); }
CUresult cuFuncGetName(const char** out, CUfunction stub) { return give(out, kernels.at(stub)); }
CUresult cuFuncGetModule(CUmodule* out, CUfunction stub) { return give(out, stub); }

// With UNBOUND the runtime takes the kernels for unchecked, and so tells them no bounds.
CUresult cuModuleGetGlobal(CUdeviceptr* out, size_t*, CUmodule, const char* name) {
  return find(name) && !getenv("UNBOUND") ? give(out, find(name)) : CUDA_ERROR_NOT_FOUND;
}

// The runtime links to these, and calls them only for graphs and refused launches.
#undef cuGraphKernelNodeGetParams
CUresult cuFuncGetAttribute(int*, CUfunction_attribute, CUfunction) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuGraphGetNodes(CUgraph, CUgraphNode*, size_t*) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuGraphNodeGetType(CUgraphNode, CUgraphNodeType*) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode, CUgraph*) { return CUDA_ERROR_NOT_SUPPORTED; }
extern "C" CUresult cuGraphKernelNodeGetParams(CUgraphNode, CUDA_KERNEL_NODE_PARAMS_v1*) { return CUDA_ERROR_NOT_SUPPORTED; }
