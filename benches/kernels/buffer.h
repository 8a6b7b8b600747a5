// The benchmarks' device memory, in the layout that the command line chose.
#pragma once

#include <hipsan.h>

#include "../../tests/support.h"

enum class Layout {
  // Each buffer is an allocation of its own.
  kSeparate,
  // All are cut from one allocation, as under a framework's pool.
  kArena,
  // The same, and the pool tells hipsan of each.
  kMarked,
};

class Pool {
 public:
  Pool(Layout layout, size_t arenaBytes) : layout_(layout), arenaBytes_(arenaBytes) {
    if (layout != Layout::kSeparate) CHECK(hipMalloc(&arena_, arenaBytes));
    current = this;
  }
  Pool(const Pool&) = delete;
  ~Pool() { CHECK(hipFree(arena_)); }

  void* allocate(size_t bytes) {
    char* block;
    if (layout_ == Layout::kSeparate) {
      CHECK(hipMalloc(&block, bytes));
      return block;
    }
    size_t capacity = (bytes / kAlignment + 1) * kAlignment;
    block = arena_ + used_;
    used_ += capacity;
    EXPECT(used_ <= arenaBytes_);
    if (layout_ == Layout::kMarked) hipsan_mark_allocated(block, bytes, capacity);
    return block;
  }

  void release(void* block) {
    if (layout_ == Layout::kSeparate) CHECK(hipFree(block));
    if (layout_ == Layout::kMarked) hipsan_mark_freed(block, nullptr);
  }

  static inline Pool* current;

 private:
  static constexpr size_t kAlignment = 256;
  Layout layout_;
  char* arena_ = nullptr;
  size_t arenaBytes_;
  // No buffer lies at the arena's start.
  size_t used_ = kAlignment;
};

template <typename T>
class Buffer {
 public:
  explicit Buffer(size_t count) : Buffer(std::vector<T>(count)) {}
  explicit Buffer(const std::vector<T>& values)
      : data_(static_cast<T*>(Pool::current->allocate(values.size() * sizeof(T)))), count_(values.size()) {
    write(values);
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() { Pool::current->release(data_); }

  operator T*() const { return data_; }

  std::vector<T> read() const {
    waitForKernels();
    std::vector<T> values(count_);
    CHECK(hipMemcpy(values.data(), data_, count_ * sizeof(T), hipMemcpyDeviceToHost));
    return values;
  }

  void clear() { CHECK(hipMemset(data_, 0, count_ * sizeof(T))); }
  void write(const std::vector<T>& values) {
    CHECK(hipMemcpy(data_, values.data(), count_ * sizeof(T), hipMemcpyHostToDevice));
  }

 private:
  T* data_;
  size_t count_;
};
