// What a scenario can ask of the test double, besides CUDA's own functions.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

// Stands for both a kernel's host stub and its CUfunction. Its one site has the number `site`.
struct FakeKernel {
  const char* name;
  bool isChecked;
  unsigned site;
};

// As a kernel's first argument: what it does when it runs. With the last, its second is a `Span`, and it
// prints the room that the base cache has for the pointer.
enum Behaviour { kBehave, kOverflowThreeTimes, kTrap, kTouchIllegalAddress, kNeverEnd, kPrintRoom };

struct Span {
  size_t count;
  char* data;
};

extern "C" {
decltype(cudaLaunchKernel) cudaLaunchKernel_ptsz, cudaLaunchCooperativeKernel_ptsz;
decltype(cudaLaunchKernelExC) cudaLaunchKernelExC_ptsz;
}
