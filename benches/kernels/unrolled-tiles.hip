// Algorithms on tiles, as template libraries write them: each thread holds many items in registers, a full tile and
// the last one have a path each, and the steps share one union of shared memory. A transform, a selection and a sort.
#include <climits>

#include "bench.h"

constexpr int kThreads = 256;

template <int kItems>
struct Tile {
  static constexpr int kSize = kThreads * kItems;
  using Items = int[kItems];

  union Storage {
    int items[kSize + kSize / 32 + 1];
    int counts[2][kThreads];
  };

  // Keeps a thread's neighbouring items in different banks.
  __device__ static int padded(int index) { return index + index / 32; }

  __device__ static void loadStriped(const int* in, Items& items, int valid, int filler) {
    const int* own = in + threadIdx.x;
    if (valid >= kSize) {
#pragma unroll
      for (int i = 0; i < kItems; ++i) items[i] = own[i * kThreads];
    } else {
#pragma unroll
      for (int i = 0; i < kItems; ++i) items[i] = i * kThreads + int(threadIdx.x) < valid ? own[i * kThreads] : filler;
    }
  }

  __device__ static void storeStriped(int* out, const Items& items, int valid) {
    int* own = out + threadIdx.x;
    if (valid >= kSize) {
#pragma unroll
      for (int i = 0; i < kItems; ++i) own[i * kThreads] = items[i];
    } else {
#pragma unroll
      for (int i = 0; i < kItems; ++i)
        if (i * kThreads + int(threadIdx.x) < valid) own[i * kThreads] = items[i];
    }
  }

  template <bool kToBlocked>
  __device__ static void exchange(Items& items, Storage& storage) {
    auto place = [](bool blocked, int i) { return padded(blocked ? threadIdx.x * kItems + i : i * kThreads + threadIdx.x); };
#pragma unroll
    for (int i = 0; i < kItems; ++i) storage.items[place(!kToBlocked, i)] = items[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kItems; ++i) items[i] = storage.items[place(kToBlocked, i)];
    __syncthreads();
  }

  __device__ static int exclusiveSum(int own, int& total, Storage& storage) {
    int sum = own, side = 0;
    storage.counts[0][threadIdx.x] = sum;
    __syncthreads();
#pragma unroll
    for (unsigned distance = 1; distance < kThreads; distance *= 2) {
      if (threadIdx.x >= distance) sum += storage.counts[side][threadIdx.x - distance];
      side = 1 - side;
      storage.counts[side][threadIdx.x] = sum;
      __syncthreads();
    }
    total = storage.counts[side][kThreads - 1];
    __syncthreads();
    return sum - own;
  }

  // Merges neighbouring sorted runs of `run` items.
  __device__ static void merge(Items& items, int run, Storage& storage) {
    int* keys = storage.items;
#pragma unroll
    for (int i = 0; i < kItems; ++i) keys[threadIdx.x * kItems + i] = items[i];
    __syncthreads();
    const int diagonal = threadIdx.x * kItems % (2 * run), start = threadIdx.x * kItems - diagonal, middle = start + run;
    int low = max(0, diagonal - run), high = min(diagonal, run);
    while (low < high) {
      const int probe = (low + high) / 2;
      if (keys[middle + diagonal - 1 - probe] < keys[start + probe]) high = probe;
      else low = probe + 1;
    }
    int left = start + low, right = middle + diagonal - low, leftKey = keys[left], rightKey = keys[right];
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const bool takesLeft = right >= middle + run || (left < middle && leftKey <= rightKey);
      items[i] = takesLeft ? leftKey : rightKey;
      const int next = keys[takesLeft ? ++left : ++right];
      (takesLeft ? leftKey : rightKey) = next;
    }
    __syncthreads();
  }
};

template <int kItems>
__global__ void __launch_bounds__(kThreads) transformTiles(const int* in, int* out, size_t n) {
  using T = Tile<kItems>;
  const size_t start = size_t(blockIdx.x) * T::kSize;
  int items[kItems];
  T::loadStriped(in + start, items, n - start, 0);
#pragma unroll
  for (int& item : items) item = 3 * item + 1;
  T::storeStriped(out + start, items, n - start);
}

// Moves each tile's odd items to its front.
template <int kItems>
__global__ void __launch_bounds__(kThreads) selectTiles(const int* in, int* out, int* counts, size_t n) {
  using T = Tile<kItems>;
  __shared__ typename T::Storage storage;
  const size_t start = size_t(blockIdx.x) * T::kSize;
  int items[kItems], own = 0, total;
  T::loadStriped(in + start, items, n - start, 0);
  T::template exchange<true>(items, storage);
#pragma unroll
  for (int item : items) own += item & 1;
  int rank = T::exclusiveSum(own, total, storage);
#pragma unroll
  for (int item : items)
    if (item & 1) storage.items[rank++] = item;
  __syncthreads();
  for (int i = threadIdx.x; i < total; i += kThreads) out[start + i] = storage.items[i];
  if (threadIdx.x == 0) counts[blockIdx.x] = total;
}

template <int kItems>
__global__ void __launch_bounds__(kThreads) sortTiles(const int* in, int* out, size_t n) {
  using T = Tile<kItems>;
  __shared__ typename T::Storage storage;
  const size_t start = size_t(blockIdx.x) * T::kSize;
  int items[kItems];
  T::loadStriped(in + start, items, n - start, INT_MAX);
#pragma unroll
  for (int pass = 0; pass < kItems; ++pass)
#pragma unroll
    for (int i = pass % 2; i + 1 < kItems; i += 2) {
      const int least = min(items[i], items[i + 1]);
      items[i + 1] = max(items[i], items[i + 1]);
      items[i] = least;
    }
#pragma unroll
  for (int run = kItems; run < T::kSize; run *= 2) T::merge(items, run, storage);
  T::template exchange<false>(items, storage);
  T::storeStriped(out + start, items, n - start);
}

int main(int argc, char** argv) {
  Benchmark bench("unrolled-tiles", argc, argv);
  constexpr int kFew = 4, kMany = 16, kSize = Tile<kMany>::kSize;
  const int n = bench.size(15000, 32000000), tiles = blocksFor(n, kSize);
  std::vector<int> values(n);
  for (int i = 0; i < n; ++i) values[i] = scramble(i) >> 8;
  Buffer<int> in(values), transformed(n), selected(n), counts(tiles), sorted(n);

  bench.time([&] {
    transformTiles<kFew><<<blocksFor(n, Tile<kFew>::kSize), kThreads>>>(in, transformed, n);
    selectTiles<kMany><<<tiles, kThreads>>>(in, selected, counts, n);
    sortTiles<kMany><<<tiles, kThreads>>>(in, sorted, n);
  });

  std::vector<int> tripled = transformed.read(), odd = selected.read(), oddCounts = counts.read(), ordered = sorted.read();
  for (int i = 0; i < n; ++i) EXPECT(tripled[i] == 3 * values[i] + 1);
  for (int tile : sampleIndices(tiles, 20)) {
    std::vector<int> items(values.begin() + tile * kSize, values.begin() + std::min(n, (tile + 1) * kSize));
    int count = 0;
    for (int item : items)
      if (item & 1) EXPECT(odd[tile * kSize + count++] == item);
    EXPECT(oddCounts[tile] == count);
    std::sort(items.begin(), items.end());
    EXPECT(std::equal(items.begin(), items.end(), ordered.begin() + tile * kSize));
  }
  bench.report();
}
