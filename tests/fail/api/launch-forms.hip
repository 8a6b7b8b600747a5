// Each way to launch a kernel is checked, and is named in the report.
// targets: amd
// amd-variant: -fgpu-default-stream=per-thread
// expect: heap-buffer-overflow at=first offset=16 launched=chevrons
// expect: heap-buffer-overflow at=second offset=20 launched=plain
// expect: heap-buffer-overflow at=third offset=24 launched=cooperative
// expect: heap-buffer-overflow at=fourth offset=28 launched=extended
// expect: heap-buffer-overflow at=fifth offset=32 launched=module
// expect: heap-buffer-overflow at=sixth offset=36 launched=replay count=3
#include "../../on_device.h"
// It needs HIP's main header first.
#include <hip/hip_ext.h>

__global__ void first(int* p) { p[4] = 1; }   // <- first
__global__ void second(int* p) { p[5] = 1; }  // <- second
__global__ void third(int* p) { p[6] = 1; }   // <- third
__global__ void fourth(int* p) { p[7] = 1; }  // <- fourth
__global__ void fifth(int* p) { p[8] = 1; }   // <- fifth
__global__ void sixth(int* p) { p[9] = 1; }   // <- sixth

int main() {
  DeviceArray<int> array(4);
  int* p = array;
  void* arguments[] = {&p};
  first<<<1, 1>>>(p);                                                       // <- chevrons
  CHECK(hipLaunchKernel((void*)second, 1, 1, arguments, 0, 0));             // <- plain
  CHECK(hipLaunchCooperativeKernel((void*)third, 1, 1, arguments, 0, 0));   // <- cooperative
  CHECK(hipExtLaunchKernel((void*)fourth, 1, 1, arguments, 0, 0, 0, 0, 0));  // <- extended
  hipFunction_t function;
  CHECK(hipGetFuncBySymbol(&function, (void*)fifth));
  CHECK(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));  // <- module
  waitForKernels();

  const hipStream_t stream = newStream();
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  sixth<<<1, 1, 0, stream>>>(p);
  const hipGraphExec_t runnable = endCapture(stream);
  for (int replay = 0; replay < 3; ++replay) CHECK(hipGraphLaunch(runnable, stream));  // <- replay
  waitForKernels();
}
