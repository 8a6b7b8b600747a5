#include <dlfcn.h>
#include <hip/hiprtc.h>

#include "scenario.h"

// One thread too many, for a kernel that stores 1 for each.
[[gnu::noinline]] void launch(hipModule_t module, const char* name) {
  hipFunction_t kernel;
  CHECK(hipModuleGetFunction(&kernel, module, name));
  DeviceArray<int> values(4);
  int* pointer = values;
  void* parameters[] = {&pointer};
  CHECK(hipModuleLaunchKernel(kernel, 1, 1, 1, 5, 1, 1, 0, nullptr, parameters, nullptr));
  EXPECT(values.read()[3] == 1);
  CHECK(hipModuleUnload(module));
}

void module() {
  for (int round = 0; round < 2; ++round) {
    hipModule_t module;
    CHECK(hipModuleLoad(&module, arguments[0]));
    launch(module, "mark");
  }
}

void library() {
  for (int round = 0; round < 2; ++round) {
    void* library = dlopen(arguments[0], RTLD_NOW | RTLD_LOCAL);
    EXPECT(library != nullptr);
    reinterpret_cast<void (*)()>(dlsym(library, "work"))();
    EXPECT(dlclose(library) == 0);
  }
}

void compileAndLaunch(const std::string& preamble) {
  const std::string source = preamble + R"(#include "detail/put.h"
template <typename T> __global__ void fill(T* values) {
  put(values + threadIdx.x);
})";
  const char* header = "template <typename T> __device__ void put(T* at) { *at = __half2float(VALUE); }";
  const char *headerName = "detail/put.h", *option = "-DVALUE=1.f", *symbol;
  hiprtcProgram program;
  size_t size;
  EXPECT(hiprtcCreateProgram(&program, source.c_str(), "fill.cu", 1, &header, &headerName) == HIPRTC_SUCCESS);
  EXPECT(hiprtcAddNameExpression(program, "fill<int>") == HIPRTC_SUCCESS);
  EXPECT(hiprtcCompileProgram(program, 1, &option) == HIPRTC_SUCCESS);
  EXPECT(hiprtcGetLoweredName(program, "fill<int>", &symbol) == HIPRTC_SUCCESS);
  EXPECT(hiprtcGetCodeSize(program, &size) == HIPRTC_SUCCESS);
  std::vector<char> code(size);
  EXPECT(hiprtcGetCode(program, code.data()) == HIPRTC_SUCCESS);
  hipModule_t module;
  CHECK(hipModuleLoadData(&module, code.data()));
  launch(module, symbol);
  EXPECT(hiprtcDestroyProgram(&program) == HIPRTC_SUCCESS);
}

void lookUp() {
  void *function, *block;
  CHECK(hipGetProcAddress("hipMalloc", &function, HIP_VERSION_MAJOR * 100, 0, nullptr));
  CHECK(reinterpret_cast<hipError_t (*)(void**, size_t)>(function)(&block, 10));
  CHECK(hipGetProcAddress("hipMemset", &function, HIP_VERSION_MAJOR * 100, 0, nullptr));
  EXPECT(reinterpret_cast<hipError_t (*)(void*, int, size_t)>(function)(block, 0, 11) == hipErrorInvalidValue);
}

int main(int argc, char** argv) {
  return runScenario(argc, argv,
                     {{"module", module},
                      {"library", library},
                      {"hiprtc", [] { compileAndLaunch(""); }},
                      {"hiprtc-only", [] { compileAndLaunch("#ifdef __HIPSAN__\n#error not for hipsan\n#endif\n"); }},
                      {"look-up", lookUp}});
}
