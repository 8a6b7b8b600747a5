// Linked by `hipsan bench` into a program that runs on a GPU. Puts HIP events around each launch,
// and appends `SYMBOL NANOSECONDS` to the file that HIPSAN_BENCH_TIMES names.

#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <cstdlib>

namespace {

template <typename Launch>
hipError_t timed(const void* kernel, hipStream_t stream, Launch launch) {
  static const char* path = getenv("HIPSAN_BENCH_TIMES");
  static FILE* times = path ? fopen(path, "a") : nullptr;
  // A launch that is being captured into a graph does not run now.
  hipStreamCaptureStatus capture;
  if (!times || hipStreamIsCapturing(stream, &capture) != hipSuccess || capture != hipStreamCaptureStatusNone)
    return launch();

  // This loads the kernel's code, which must not count as its time.
  hipFuncAttributes attributes;
  (void)hipFuncGetAttributes(&attributes, kernel);
  hipEvent_t start = nullptr, stop = nullptr;
  bool started = hipEventCreate(&start) == hipSuccess && hipEventCreate(&stop) == hipSuccess &&
                 hipEventRecord(start, stream) == hipSuccess;
  hipError_t status = launch();
  // Another call could clear the error that the program is about to ask for.
  if (status != hipSuccess) return status;
  float milliseconds;
  if (started && hipEventRecord(stop, stream) == hipSuccess && hipEventSynchronize(stop) == hipSuccess &&
      hipEventElapsedTime(&milliseconds, start, stop) == hipSuccess) {
    const char* symbol = hipKernelNameRefByPtr(kernel, stream);
    if (symbol) fprintf(times, "%s %.0f\n", symbol, milliseconds * 1e6);
    fflush(times);
  }
  if (start) (void)hipEventDestroy(start);
  if (stop) (void)hipEventDestroy(stop);
  return status;
}

}  // namespace

#define WRAP(call, Bytes, defaultStream)                                                                    \
  extern "C" hipError_t __real_##call(const void*, dim3, dim3, void**, Bytes, hipStream_t);                 \
  extern "C" hipError_t __wrap_##call(const void* kernel, dim3 grid, dim3 block, void** args, Bytes shared, \
                                      hipStream_t stream) {                                                 \
    return timed(kernel, stream ? stream : defaultStream,                                                   \
                 [&] { return __real_##call(kernel, grid, block, args, shared, stream); });                 \
  }

WRAP(hipLaunchKernel, size_t, nullptr)
WRAP(hipLaunchKernel_spt, size_t, hipStreamPerThread)
WRAP(hipLaunchCooperativeKernel, unsigned, nullptr)
