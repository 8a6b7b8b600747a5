// Loads the module that is built into it, and the file of the same name, and runs each.
#include "../../../../tests/support.h"

asm(".section .rodata; .balign 4096; embedded: .incbin \"module.co\"; .zero 4096; .text");
extern "C" const char embedded[];

int main() {
  DeviceArray<int> values(sequence(4));
  hipModule_t modules[2];
  CHECK(hipModuleLoadData(&modules[0], embedded));
  CHECK(hipModuleLoad(&modules[1], "module.co"));
  CHECK(hipGetLastError());
  for (hipModule_t module : modules) {
    hipFunction_t kernel;
    int* pointer = values;
    void* arguments[] = {&pointer};
    CHECK(hipModuleGetFunction(&kernel, module, "twice"));
    CHECK(hipModuleLaunchKernel(kernel, 1, 1, 1, 4, 1, 1, 0, nullptr, arguments, nullptr));
  }
  EXPECT(values.read() == std::vector<int>({0, 4, 8, 12}));
  puts("ok");
}
