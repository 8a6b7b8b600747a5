// Uses ggml-stand-in.c. Correct, unless `run` is given the name of a bug.
#include <hip/hip_runtime.h>

#include <string>

struct Tensor {
  const char* name;
  size_t size;
  int* data;
};

extern "C" int ggml_backend_tensor_alloc(void*, Tensor*, void*);
extern "C" void ggml_backend_buffer_clear(void*, unsigned char);

__global__ void store(int* values, int index) { values[index] = 1; }

extern "C" int run(const char* name) {
  const std::string bug = name;
  char* buffer;
  if (hipMalloc(&buffer, 4096)) return 3;
  // As in a graph, where `late` takes a part of `early`'s memory, and both get theirs before either is used.
  Tensor weights = {"weights", 128}, bias = {"bias", 40}, early = {"early", 1024}, late = {"late", 16};
  for (auto [tensor, offset] : {std::pair{&weights, 0}, {&bias, 128}, {&early, 1024}, {&late, 1152}})
    if (ggml_backend_tensor_alloc(buffer, tensor, buffer + offset) != 42) return 3;
  ggml_backend_buffer_clear(buffer, 0);
  store<<<1, 1>>>(weights.data, bug == "neighbour" ? 32 : 31);
  store<<<1, 1>>>(bias.data, bug == "padding" ? 10 : 9);
  store<<<1, 1>>>(early.data, bug == "shared" ? 256 : 255);
  if (hipFree(buffer)) return 3;
  if (bug == "freed") store<<<1, 1>>>(bias.data, 0);
  return hipDeviceSynchronize();
}
