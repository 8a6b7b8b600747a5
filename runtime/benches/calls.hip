// Answers each line `REQUEST COUNT SIZE` of its input with one number. `host.rs` drives it.
//   launch, upload, malloc, free: the nanoseconds that COUNT such calls take
//   hold: allocates COUNT more blocks for good, and gives the bytes of device memory then in use
#include <dlfcn.h>
#include <hip/hip_runtime.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <ctime>
#include <iostream>
#include <string>
#include <thread>

constexpr size_t kBatch = 500;

void check(hipError_t status) {
  if (status == hipSuccess) return;
  std::cerr << hipGetErrorName(status) << std::endl;
  std::exit(3);
}

size_t now() {
  timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

// Of the calling thread, so that the emulator's threads and other programs do not count. HSA's waits spin, and do.
template <typename Work>
size_t nanoseconds(Work work) {
  const size_t start = now();
  work();
  return now() - start;
}

__global__ void touch(int* cell) { *cell = 1; }

// The stream is held up meanwhile, so that running the kernels is no part of the time.
size_t launches(size_t count, int* cell) {
  static std::atomic<bool> isHeld;
  isHeld = true;
  const auto hold = [](void*) {
    while (isHeld) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  };
  touch<<<1, 1>>>(cell);
  check(hipLaunchHostFunc(nullptr, hold, nullptr));
  touch<<<1, 1>>>(cell);
  const size_t time = nanoseconds([&] {
    for (size_t i = 0; i < count; ++i) touch<<<1, 1>>>(cell);
  });
  isHeld = false;
  check(hipDeviceSynchronize());
  return time;
}

__global__ void touchRows(int* const* rows) { *rows[threadIdx.x] = 1; }

// Each copies a table of new pointers into a pool, and launches a kernel that follows them.
size_t uploads(size_t count) {
  constexpr size_t kRows = 64, kRowInts = 16, kTables = 4096;
  static int *pool, **table;
  static size_t made;
  if (!pool) check(hipMalloc(&pool, kTables * kRows * kRowInts * sizeof(int)));
  if (!table) check(hipMalloc(&table, kRows * sizeof(int*)));
  size_t time = 0;
  for (size_t i = 0; i < count; ++i) {
    int *rows[kRows], *first = pool + made++ % kTables * kRows * kRowInts;
    for (size_t row = 0; row < kRows; ++row) rows[row] = first + row * kRowInts;
    time += nanoseconds([&] {
      check(hipMemcpy(table, rows, sizeof rows, hipMemcpyHostToDevice));
      touchRows<<<1, kRows>>>(table);
    });
    check(hipDeviceSynchronize());
  }
  return time;
}

size_t allocations(size_t count, size_t size, bool timesFrees) {
  static int** blocks;
  if (!blocks) check(hipHostMalloc(&blocks, kBatch * sizeof(int*)));
  const size_t allocating = nanoseconds([&] {
    for (size_t i = 0; i < count; ++i) check(hipMalloc(&blocks[i], size));
  });
  // Memory that was never used is cheaper to give back.
  touchRows<<<1, count>>>(blocks);
  check(hipDeviceSynchronize());
  const size_t freeing = nanoseconds([&] {
    for (size_t i = 0; i < count; ++i) check(hipFree(blocks[i]));
  });
  return timesFrees ? freeing : allocating;
}

// Of the first GPU. HSA is asked, since the runtime keeps its own memory out of HIP's answer.
size_t freeBytes() {
  using Visitor = int (*)(uint64_t agent, void* free);
  const Visitor visit = [](uint64_t agent, void* free) {
    constexpr int kDevice = 17, kMemoryAvailable = 0xa015, kBreak = 1;
    const auto get = reinterpret_cast<int (*)(uint64_t, int, void*)>(dlsym(RTLD_DEFAULT, "hsa_agent_get_info"));
    int isGpu = 0;
    get(agent, kDevice, &isGpu);
    return isGpu == 1 && get(agent, kMemoryAvailable, free) == 0 ? kBreak : 0;
  };
  size_t free = 0;
  reinterpret_cast<int (*)(Visitor, void*)>(dlsym(RTLD_DEFAULT, "hsa_iterate_agents"))(visit, &free);
  return free;
}

size_t hold(size_t count, size_t size) {
  void* block;
  for (size_t i = 0; i < count; ++i) check(hipMalloc(&block, size));
  size_t free, total;
  check(hipMemGetInfo(&free, &total));
  return total - freeBytes();
}

int main() {
  int* cell;
  check(hipMalloc(&cell, sizeof(int)));
  // A device gets its tables with its first checked kernel.
  touch<<<1, 1>>>(cell);
  check(hipDeviceSynchronize());
  std::string request;
  for (size_t count, size; std::cin >> request >> count >> size;) {
    size_t answer = 0;
    if (request == "hold") answer = hold(count, size);
    for (size_t done = 0; request != "hold" && done < count; done += kBatch) {
      const size_t batch = std::min(kBatch, count - done);
      answer += request == "launch"   ? launches(batch, cell)
                : request == "upload" ? uploads(batch)
                                      : allocations(batch, size, request == "free");
    }
    std::cout << answer << std::endl;
  }
  // Tearing down a million blocks would take longer than the measurements.
  std::_Exit(0);
}
