// What the programs that call ROCm's math libraries share.
#include <hip/hip_runtime.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

// HIP and each library have 0 for success.
#define CHECK(call)                                                   \
  do {                                                                \
    if (int status = static_cast<int>(call)) {                        \
      std::printf("line %d failed with status %d\n", __LINE__, status); \
      std::exit(3);                                                   \
    }                                                                 \
  } while (0)

// Small whole numbers, so that sums are exact in every type and order.
template <class T>
std::vector<T> numbers(size_t count, unsigned seed) {
  std::vector<T> values(count);
  for (T& value : values) {
    seed = seed * 1664525 + 1013904223;
    value = T(float(int(seed >> 24) % 5 - 2));
  }
  return values;
}

// Device memory with not a byte to spare.
template <class T>
class Buffer {
 public:
  explicit Buffer(size_t count) : count_(count) { CHECK(hipMalloc(&data_, count * sizeof(T))); }
  explicit Buffer(const std::vector<T>& values) : Buffer(values.size()) {
    CHECK(hipMemcpy(data_, values.data(), count_ * sizeof(T), hipMemcpyHostToDevice));
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() { CHECK(hipFree(data_)); }
  operator T*() const { return data_; }
  std::vector<T> read() const {
    std::vector<T> values(count_);
    CHECK(hipMemcpy(values.data(), data_, count_ * sizeof(T), hipMemcpyDeviceToHost));
    return values;
  }

 private:
  T* data_;
  size_t count_;
};

template <class T, class U>
void expect(const char* what, const std::vector<T>& got, const std::vector<U>& wanted) {
  for (size_t i = 0; i < wanted.size(); i++) {
    if (!(std::fabs(double(got[i]) - double(wanted[i])) < 1e-3)) {
      std::printf("%s: element %zu is %g, not %g\n", what, i, double(got[i]), double(wanted[i]));
      std::exit(3);
    }
  }
}
