/* The functions of ggml that hipsan uses. A buffer is a block of 4096 bytes of device memory. */
#include <hip/hip_runtime_api.h>

struct tensor {
  const char* name;
  size_t size;
  void* data;
};

const char* ggml_get_name(struct tensor* tensor) { return tensor->name; }
size_t ggml_backend_buffer_get_alignment(void* buffer) { return 128; }
size_t ggml_backend_buffer_get_alloc_size(void* buffer, struct tensor* tensor) { return tensor->size; }
void ggml_backend_buffer_clear(void* buffer, unsigned char value) { (void)hipMemset(buffer, value, 4096); }

int ggml_backend_tensor_alloc(void* buffer, struct tensor* tensor, void* address) {
  tensor->data = address;
  return 42;
}
