// Local arrays that are used as other types than their own. The first argument is the index.
#include <hip/hip_runtime.h>
#include <cstdlib>

struct Pair {
  float* first;
  int second;
};

extern "C" __global__ void pun(Pair pair, int i) {
  alignas(16) char bytes[52] = {};
  alignas(16) float floats[12] = {};
  reinterpret_cast<int*>(bytes)[i] = pair.second;
  reinterpret_cast<float4*>(floats)[i / 6].x = 1;
  *pair.first = bytes[i] + floats[i % 12];
}

int main(int count, char** arguments) {
  Pair pair{nullptr, 1};
  int i = atoi(arguments[1]);
  (void)hipMalloc(&pair.first, sizeof(float));
  if (count == 2) {
    pun<<<1, 1>>>(pair, i);
    return hipDeviceSynchronize();
  }
  hipModule_t module;
  hipFunction_t function;
  void* values[] = {&pair, &i};
  return hipModuleLoad(&module, arguments[2]) || hipModuleGetFunction(&function, module, "pun") ||
         hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, values, nullptr) || hipDeviceSynchronize();
}
