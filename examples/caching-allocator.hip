// A caching allocator hands out parts of one large allocation, so a sanitizer sees no borders between them and no
// frees. Three calls from hipsan.h bring both back. main() makes two mistakes, which are only found because of them:
//
//   ./x run examples/caching-allocator.hip
#include <hip/hip_runtime.h>
#include <hipsan.h>

#include <cstdio>
#include <map>
#include <new>

// For one stream: work that is queued there after a free comes after all work that used the block.
class CachingAllocator {
 public:
  CachingAllocator(size_t bytes, hipStream_t stream) : size_(bytes), stream_(stream) {
    if (hipMalloc(&slab_, bytes) != hipSuccess) throw std::bad_alloc();
  }
  CachingAllocator(const CachingAllocator&) = delete;
  ~CachingAllocator() { (void)hipFree(slab_); }

  void* allocate(size_t bytes, const char* name) {
    // One byte more than is needed keeps a block's end apart from the next one's start.
    const size_t capacity = (bytes / kAlignment + 1) * kAlignment;
    char* block = take(capacity);
    capacities_[block] = capacity;
    hipsan_mark_allocated(block, bytes, capacity);
    hipsan_set_name(block, name);
    return block;
  }

  void free(void* block) {
    hipsan_mark_freed(block, stream_);
    cached_.emplace(capacities_.at(block), static_cast<char*>(block));
  }

 private:
  static constexpr size_t kAlignment = 256;

  char* take(size_t capacity) {
    if (auto found = cached_.find(capacity); found != cached_.end()) return cached_.extract(found).mapped();
    if (capacity > size_ - used_) throw std::bad_alloc();
    used_ += capacity;
    return slab_ + used_ - capacity;
  }

  char* slab_;
  size_t size_, used_ = 0;
  hipStream_t stream_;
  std::map<void*, size_t> capacities_;
  std::multimap<size_t, char*> cached_;
};

__global__ void fill(float* values, float value) { values[threadIdx.x] = value; }

__global__ void copyFirst(float* to, const float* from) { *to = *from; }

int main() {
  CachingAllocator allocator(1 << 20, nullptr);
  auto* weights = static_cast<float*>(allocator.allocate(100 * sizeof(float), "weights"));
  auto* bias = static_cast<float*>(allocator.allocate(sizeof(float), "bias"));

  fill<<<1, 101>>>(weights, 1);  // One thread too many.
  fill<<<1, 1>>>(bias, 2);
  allocator.free(bias);
  copyFirst<<<1, 1>>>(weights, bias);  // The block is back in the cache.

  allocator.free(weights);
  std::puts(hipGetErrorName(hipDeviceSynchronize()));
}
