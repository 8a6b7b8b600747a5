// Runs a module from a file, and one from hiprtc, on the same memory.
#include <hip/hiprtc.h>

#include "../../../../tests/support.h"

static void launch(hipModule_t module, const char* name, int threads, int* values) {
  hipFunction_t kernel;
  void* arguments[] = {&values};
  CHECK(hipModuleGetFunction(&kernel, module, name));
  CHECK(hipModuleLaunchKernel(kernel, 1, 1, 1, threads, 1, 1, 0, nullptr, arguments, nullptr));
  waitForKernels();
}

static hipModule_t compile(const char* source) {
  hiprtcProgram program;
  size_t size;
  EXPECT(!hiprtcCreateProgram(&program, source, "increment.hip", 0, nullptr, nullptr));
  EXPECT(!hiprtcCompileProgram(program, 0, nullptr));
  EXPECT(!hiprtcGetCodeSize(program, &size));
  static std::vector<char> code(size);
  EXPECT(!hiprtcGetCode(program, code.data()));
  hipModule_t module;
  CHECK(hipModuleLoadData(&module, code.data()));
  return module;
}

int main() {
  DeviceArray<int> values(sequence(4));
  hipModule_t checked;
  CHECK(hipModuleLoad(&checked, "module.co"));
  launch(checked, "twice", 5, values);  // One thread too many.
  CHECK(hipModuleUnload(checked));
  launch(compile("extern \"C\" __global__ void increment(int* v) { ++v[threadIdx.x]; }"), "increment", 4, values);
  EXPECT(values.read() == std::vector<int>({1, 3, 5, 7}));
  puts("ok");
}
