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

// As a kernel's first argument: what it does when it runs. Its second is a `Span`. `kPrintRoom` prints the room
// that the base cache has for that pointer, and `kPrintReach` the answer about it. `kKeepReach` finds that answer
// when it is launched, and prints it at the wait. `kJump` writes at `data + count`, which is 12 bytes into another object.
enum Behaviour { kBehave, kOverflowThreeTimes, kTrap, kTouchIllegalAddress, kNeverEnd, kPrintRoom, kPrintReach, kKeepReach, kJump };

struct Span {
  size_t count;
  char* data;
};

extern "C" {
decltype(cudaLaunchKernel) cudaLaunchKernel_ptsz, cudaLaunchCooperativeKernel_ptsz;
decltype(cudaLaunchKernelExC) cudaLaunchKernelExC_ptsz;
}
