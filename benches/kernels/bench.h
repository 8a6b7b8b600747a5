// What the benchmark programs share: arguments, inputs, timing and checking.
//
//     PROGRAM small|large [REPEATS [separate|arena|marked]]
//
// `small` suits the emulator and `large` a data-centre GPU. A program checks its result, then prints
// `NAME MILLISECONDS`: the median time of its kernels. A wrong result gives exit status 3.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <optional>

#include "buffer.h"

inline bool isClose(double actual, double expected, double tolerance = 1e-4) {
  return std::fabs(actual - expected) <= tolerance * std::fmax(1.0, std::fabs(expected));
}

inline int blocksFor(int items, int perBlock) { return (items + perBlock - 1) / perBlock; }

// A fixed pseudo-random function, so that every run has the same input.
inline unsigned scramble(unsigned x) {
  x = (x ^ (x >> 16)) * 0x45d9f3bu;
  x = (x ^ (x >> 16)) * 0x45d9f3bu;
  return x ^ (x >> 16);
}

// Values in [0, 1).
inline std::vector<float> randomFloats(size_t count, unsigned seed) {
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = (scramble(i + seed * 0x9e3779b9u) >> 8) / float(1 << 24);
  return values;
}

// Indices spread over [0, count), both ends included, for results that are too costly to check in full.
inline std::vector<int> sampleIndices(int count, int samples = 200) {
  std::vector<int> indices = {0, count - 1};
  for (int i = 0; i < samples; ++i) indices.push_back(scramble(i + 1) % count);
  return indices;
}

// Buffers of their own, and the table of pointers to them that a batched routine takes.
template <typename T>
class Batch {
 public:
  explicit Batch(const std::vector<std::vector<T>>& members)
      : members_(members.begin(), members.end()), table_(std::vector<T*>(members_.begin(), members_.end())) {}

  operator T* const*() const { return table_; }
  Buffer<T>& operator[](int index) { return members_[index]; }

 private:
  std::deque<Buffer<T>> members_;
  Buffer<T*> table_;
};

inline std::vector<std::vector<float>> randomBatch(int members, size_t count, unsigned seed) {
  std::vector<std::vector<float>> batch;
  for (int i = 0; i < members; ++i) batch.push_back(randomFloats(count, seed * members + i));
  return batch;
}

class Benchmark {
 public:
  Benchmark(const char* name, int argc, char** argv) : name_(name) {
    large_ = argc > 1 && strcmp(argv[1], "large") == 0;
    bool small = argc > 1 && strcmp(argv[1], "small") == 0;
    repeats_ = argc > 2 ? atoi(argv[2]) : large_ ? 20 : 1;
    std::optional<Layout> layout = argc > 3 ? layoutNamed(argv[3]) : Layout::kSeparate;
    if (!(large_ || small) || repeats_ < 1 || !layout || argc > 4) {
      fprintf(stderr, "usage: %s small|large [REPEATS [separate|arena|marked]]\n", argv[0]);
      exit(2);
    }
    pool_.emplace(*layout, size(8 << 20, 1 << 30));
  }

  int size(int small, int large) const { return large_ ? large : small; }

  // Runs `launch` once to warm up and then `repeats` times. `reset` comes before each, outside the timing.
  template <typename Reset, typename Launch>
  void time(Reset reset, Launch launch) {
    hipEvent_t start, stop;
    CHECK(hipEventCreate(&start));
    CHECK(hipEventCreate(&stop));
    for (int run = 0; run <= repeats_; ++run) {
      reset();
      CHECK(hipEventRecord(start, nullptr));
      launch();
      CHECK(hipEventRecord(stop, nullptr));
      CHECK(hipGetLastError());
      CHECK(hipEventSynchronize(stop));
      float milliseconds;
      CHECK(hipEventElapsedTime(&milliseconds, start, stop));
      if (run > 0) times_.push_back(milliseconds);
    }
    CHECK(hipEventDestroy(start));
    CHECK(hipEventDestroy(stop));
  }

  template <typename Launch>
  void time(Launch launch) {
    time([] {}, launch);
  }

  void report() {
    std::sort(times_.begin(), times_.end());
    printf("%s %.4f\n", name_, (times_[(repeats_ - 1) / 2] + times_[repeats_ / 2]) / 2);
  }

 private:
  static std::optional<Layout> layoutNamed(const char* name) {
    if (strcmp(name, "separate") == 0) return Layout::kSeparate;
    if (strcmp(name, "arena") == 0) return Layout::kArena;
    if (strcmp(name, "marked") == 0) return Layout::kMarked;
    return std::nullopt;
  }

  std::optional<Pool> pool_;
  const char* name_;
  bool large_;
  int repeats_;
  std::vector<float> times_;
};
