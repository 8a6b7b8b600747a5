// Launches a kernel of its own in each way, each as often and for as long as its number says.
// With -DMODULE it is the module, whose path is the program's first argument. The second is another's, with `fill`.
#include <hip/hip_ext.h>

#include "../../../../tests/support.h"

#define KERNEL(name, number)                                                \
  extern "C" __global__ void name(volatile int* counts) {                   \
    for (int step = 0; step < 100 * number; ++step) counts[number] = counts[number] + 1; \
  }

#ifdef MODULE
KERNEL(ofModule, 7)
KERNEL(ofModuleExt, 8)
KERNEL(ofModuleCooperative, 9)
#else
KERNEL(chevrons, 1)
KERNEL(perThread, 2)
KERNEL(cooperative, 3)
KERNEL(withEvents, 4)
KERNEL(firstInGraph, 5)
KERNEL(lastInGraph, 6)
KERNEL(idle, 0)

// Ends only when a later call of the host lets it.
extern "C" __global__ void waiting(int* flag) {
  while (!__hip_atomic_load(flag, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM)) __builtin_amdgcn_s_sleep(1);
}

template <typename Launch>
void repeat(int times, Launch launch) {
  while (times--) launch();
}

int main(int, char** argv) {
  DeviceArray<int> array(10), spare(1);
  int* counts = array;
  void* arguments[] = {&counts};
  hipStream_t stream;
  hipEvent_t start, stop;
  CHECK(hipStreamCreate(&stream));
  CHECK(hipEventCreate(&start));
  CHECK(hipEventCreate(&stop));

  int* flag;
  CHECK(hipHostMalloc(&flag, sizeof *flag));
  *flag = 0;
  waiting<<<1, 1, 0, stream>>>(flag);
  __atomic_store_n(flag, 1, __ATOMIC_RELEASE);

  chevrons<<<1, 1>>>(counts);
  repeat(2, [&] { CHECK(hipLaunchKernel_spt((void*)perThread, 1, 1, arguments, 0, nullptr)); });
  CHECK(hipLaunchCooperativeKernel_spt((void*)cooperative, 1, 1, arguments, 0, nullptr));
  waitForKernels();
  repeat(2, [&] { CHECK(hipLaunchCooperativeKernel((void*)cooperative, 1, 1, arguments, 0, stream)); });
  repeat(4, [&] { CHECK(hipExtLaunchKernel((void*)withEvents, 1, 1, arguments, 0, stream, start, stop, 0)); });

  hipGraph_t graph;
  hipGraphExec_t executable;
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  firstInGraph<<<1, 1, 0, stream>>>(counts);
  CHECK(hipMemsetAsync(spare, 0, sizeof(int), stream));
  CHECK(hipMemcpyAsync(spare, counts, sizeof(int), hipMemcpyDeviceToDevice, stream));
  lastInGraph<<<1, 1, 0, stream>>>(counts);
  CHECK(hipStreamEndCapture(stream, &graph));
  CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  repeat(5, [&] { CHECK(hipGraphLaunch(executable, stream)); });
  lastInGraph<<<1, 1, 0, stream>>>(counts);

  hipModule_t module;
  CHECK(hipModuleLoad(&module, argv[1]));
  auto function = [&](const char* name) {
    hipFunction_t found;
    CHECK(hipModuleGetFunction(&found, module, name));
    return found;
  };
  repeat(7, [&] { CHECK(hipModuleLaunchKernel(function("ofModule"), 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr)); });
  repeat(8, [&] { CHECK(hipExtModuleLaunchKernel(function("ofModuleExt"), 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr)); });
  repeat(9, [&] { CHECK(hipModuleLaunchCooperativeKernel(function("ofModuleCooperative"), 1, 1, 1, 1, 1, 1, 0, stream, arguments)); });

  int* filled = spare;
  arguments[0] = &filled;
  CHECK(hipModuleLoad(&module, argv[2]));
  CHECK(hipModuleLaunchKernel(function("_Z4fillPi"), 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));
  EXPECT(spare.read()[0] == 7);

  std::vector<int> steps = array.read();
  for (int number = 0; number < 10; ++number) EXPECT(steps[number] == 100 * number * number);
  CHECK(hipHostFree(flag));
}
#endif
