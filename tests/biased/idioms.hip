// Correct kernels that reach memory through biased pointers and strides, at random sizes and biases.
// The argument is a seed. Each kernel adds one to every element, so that a skipped access shows.
#include <algorithm>
#include <random>

#include "../support.h"

constexpr int kRounds = 6, kChunks = 12, kBlock = 32, kTile = 32;

__device__ int ownIndex() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void fromFirst(int* field, long long first, int count) {
  if (ownIndex() < count) field[first + ownIndex()] += 1;
}

// Backwards, so that no thread starts at its own element.
__global__ void fromRow(int* field, int row, int width, int column, int count) {
  if (ownIndex() < count) field[(long long)row * width + column + count - 1 - ownIndex()] += 1;
}

struct Range {
  int* field;
  long long first;
  int count;
};

__device__ __noinline__ void addAt(int* field, long long index) { field[index] += 1; }

__global__ void fromStruct(Range range) {
  if (ownIndex() < range.count) addAt(range.field, range.first + ownIndex());
}

__global__ void fromTable(const Range* ranges) {
  Range range = ranges[blockIdx.x];
  for (int i = threadIdx.x; i < range.count; i += blockDim.x) range.field[range.first + i] += 1;
}

// Nothing that the launch is given tells the bias.
__global__ void fromBounds(int* field, const long long* first, int count) {
  if (ownIndex() < count) field[*first + count - 1 - ownIndex()] += 1;
}

template <typename Unit>
__global__ void strided(Unit* base, long long stride, int count) {
  int* batch = reinterpret_cast<int*>(base + blockIdx.y * stride);
  if (ownIndex() < count) batch[count - 1 - ownIndex()] += 1;
}

__global__ void atOffsets(int* base, const long long* offsets, int count) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) base[offsets[blockIdx.x] + i] += 1;
}

struct View {
  int* origin;
  __device__ __noinline__ View(int* start, int first) : origin(start - first) {}
  __device__ __noinline__ void add(int index) const { origin[index] += 1; }
};

// Through a call, through memory, and through both.
__device__ void addThrice(int* start, int first, int own) {
  addAt(start - first, first + own);
  int* volatile stored = start - first;
  stored[first + own] += 1;
  View(start, first).add(first + own);
}

__global__ void inLds(const int* biases, int* out) {
  __shared__ int a[kTile], b[kTile], c[kTile];
  int own = threadIdx.x;
  a[own] = b[own] = c[own] = 0;
  addThrice(a, biases[blockIdx.x], own);
  addThrice(b, biases[blockIdx.x], own);
  addThrice(c, biases[blockIdx.x], own);
  out[ownIndex()] = a[own] + b[own] + c[own];
}

__global__ void onStack(const int* biases, int* out) {
  int a[8] = {}, b[8] = {}, c[8] = {}, own = threadIdx.x % 8;
  addThrice(a, biases[ownIndex()], own);
  addThrice(b, biases[ownIndex()], own);
  addThrice(c, biases[ownIndex()], own);
  out[ownIndex()] = a[own] + b[own] + c[own];
}

__device__ int one[8], two[8], three[8];

__global__ void inGlobalsAndHeap(const int* biases, int* out) {
  int* arrays[] = {one, two, three, new int[8](), new int[8](), new int[8]()};
  for (int i = 0; i < kBlock; ++i)
    for (int* array : arrays) addThrice(array, biases[i], 5);
  for (int* array : arrays) *out += array[5], array[5] = 0;
  for (int i = 3; i < 6; ++i) delete[] arrays[i];
}

std::mt19937 generator;

int between(int least, int most) { return least + generator() % (most - least + 1); }

int blocksFor(int count) { return (count + kBlock - 1) / kBlock; }

long long distance(const int* from, const int* to) {
  return (reinterpret_cast<intptr_t>(to) - reinterpret_cast<intptr_t>(from)) / 4;
}

void globalMemory() {
  int* chunks[kChunks];
  int counts[kChunks], passes[kChunks] = {};
  for (int c = 0; c < kChunks; ++c) {
    counts[c] = between(0, 1) ? between(1, 100) : 64;
    int unused = between(0, 2) * between(0, 3000);
    CHECK(hipMalloc(&chunks[c], (counts[c] + unused) * sizeof(int)));
    CHECK(hipMemset(chunks[c], 0, counts[c] * sizeof(int)));
  }
  std::vector<Range> ranges;
  for (int c = 0; c < kChunks; ++c) {
    // Chance would seldom put a pointer at another chunk's start or inside it, so most are put there.
    int other = between(0, kChunks - 1), count = counts[c], blocks = blocksFor(count);
    long long toStart = distance(chunks[other], chunks[c]);
    long long biases[] = {toStart, toStart - between(1, counts[other]), between(-5000, 5000), 1024 * between(-40, 40)};
    for (long long first : biases) {
      fromFirst<<<blocks, kBlock>>>(chunks[c] - first, first, count);
      int width = between(64, 5000);
      fromRow<<<blocks, kBlock>>>(chunks[c] - first, first / width, width, first % width, count);
      fromStruct<<<blocks, kBlock>>>({chunks[c] - first, first, count});
      passes[c] += 3;
    }
    long long first = biases[between(0, 3)];
    // In the emulator's usual layout no pointer equals a far start by chance, so that would be reported.
    if (std::abs(toStart) < 1 << 20) {
      DeviceArray<long long> bounds(std::vector<long long>{toStart});
      fromBounds<<<blocks, kBlock>>>(chunks[c] - toStart, bounds, count);
      passes[c] += 1;
    }
    ranges.push_back({chunks[c] - first, first, count});
    passes[c] += 1;
  }
  DeviceArray<Range> table(ranges);
  fromTable<<<kChunks, kBlock>>>(table);
  for (int c = 0; c < kChunks; ++c) {
    std::vector<int> values(counts[c]);
    CHECK(hipMemcpy(values.data(), chunks[c], counts[c] * sizeof(int), hipMemcpyDeviceToHost));
    EXPECT(values == std::vector<int>(counts[c], passes[c]));
    CHECK(hipFree(chunks[c]));
  }
}

void strides() {
  int count = between(1, 200);
  DeviceArray<int> a(count), spacer(between(1, 9000)), b(count);
  dim3 grid(blocksFor(count), 2);
  strided<int><<<grid, kBlock>>>(a, distance(a, b), count);
  strided<int><<<grid, kBlock>>>(b, distance(b, a), count);
  strided<char><<<grid, kBlock>>>(reinterpret_cast<char*>(&a[0]), 4 * distance(a, b), count);
  DeviceArray<long long> offsets(std::vector<long long>{0, distance(a, b)});
  atOffsets<<<2, kBlock>>>(a, offsets, count);
  EXPECT(a.read() == std::vector<int>(count, 4) && b.read() == a.read());
}

void localMemory() {
  std::vector<int> biases(kBlock);
  std::generate(biases.begin(), biases.end(), [] { return between(0, 3) ? 8 * between(-8, 8) : between(-99, 99); });
  DeviceArray<int> onDevice(biases), shared(8 * kTile), local(kBlock), total(1);
  inGlobalsAndHeap<<<1, 1>>>(onDevice, total);
  EXPECT(total.read()[0] == 6 * 3 * kBlock);
  inLds<<<8, kTile>>>(onDevice, shared);
  onStack<<<1, kBlock>>>(onDevice, local);
  EXPECT(shared.read() == std::vector<int>(8 * kTile, 9) && local.read() == std::vector<int>(kBlock, 9));
}

int main(int, char** arguments) {
  generator.seed(atoi(arguments[1]));
  for (int round = 0; round < kRounds; ++round) {
    globalMemory();
    strides();
    localMemory();
  }
  puts("ok");
}
