// Says what device it has, and uses all of that device's LDS, from its own code and from hiprtc's.
#include <hip/hip_runtime.h>
#include <hip/hiprtc.h>

#include <cstdio>
#include <cstring>
#include <string>

#define KERNEL(name)                                  \
  extern "C" __global__ void name(int* out, int at) { \
    extern __shared__ volatile int words[];           \
    words[at] = at;                                   \
    *out += words[at];                                \
  }
#define QUOTE(...) #__VA_ARGS__
#define TEXT(...) QUOTE(__VA_ARGS__)

KERNEL(built)

int main(int count, char** arguments) {
  hipDeviceProp_t device;
  int *out, sum = 0;
  if (hipGetDeviceProperties(&device, 0) || hipMalloc(&out, 4) || hipMemset(out, 0, 4)) return 3;
  int bytes = device.sharedMemPerBlock, last = bytes / 4 - 1, expected = last;
  built<<<1, 1, bytes>>>(out, last);

  if (count > 1 && !strcmp(arguments[1], "hiprtc")) {
    hiprtcProgram program;
    std::string option = std::string("--offload-arch=") + device.gcnArchName;
    const char* options[] = {option.c_str()};
    size_t size;
    if (hiprtcCreateProgram(&program, TEXT(KERNEL(late)), "late.hip", 0, nullptr, nullptr) ||
        hiprtcCompileProgram(program, 1, options) || hiprtcGetCodeSize(program, &size))
      return 4;
    std::string code(size, 0);
    hipModule_t module;
    hipFunction_t late;
    void* values[] = {&out, &last};
    if (hiprtcGetCode(program, code.data()) || hipModuleLoadData(&module, code.data()) ||
        hipModuleGetFunction(&late, module, "late") ||
        hipModuleLaunchKernel(late, 1, 1, 1, 1, 1, 1, bytes, nullptr, values, nullptr))
      return 5;
    expected += last;
  }

  if (hipMemcpy(&sum, out, 4, hipMemcpyDeviceToHost) || sum != expected) return 6;
  printf("%s %d lanes %d KiB\n", device.gcnArchName, device.warpSize, bytes >> 10);
}
