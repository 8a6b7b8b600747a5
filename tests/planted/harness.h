// Runs a generated body on memory that fits it exactly, with one error planted or with none, and
// compares what each thread computed with what the host does.
#include <algorithm>
#include <climits>
#include <string>

#include "../support.h"

constexpr int kThreads = 70;

// A body's thread `thread` adds `jump` to one index, the `step`th time that it gets there.
struct Arguments {
  int count, stride, shift;
  int thread, step, jump;
};

enum class Memory { Allocation, InsideAllocation, BeforeAllocation, Lds };

inline __host__ __device__ int valueAt(long index) { return 3 * index + 1; }

// Stands in for the pointer on the host, and learns which elements a body touches.
struct Recorder {
  long position, size;
  long* least;
  long* most;

  int operator[](long index) const {
    index += position;
    *least = std::min(*least, index);
    *most = std::max(*most, index);
    // A bad read gives zero.
    return index >= 0 && index < size ? valueAt(index) : 0;
  }
  Recorder operator+(long distance) const { return {position + distance, size, least, most}; }
};

extern __shared__ int lds[];

__attribute__((noinline)) __device__ void fillLds(int size) {
  for (int i = threadIdx.x; i < size; i += kThreads) lds[i] = valueAt(i);
  __syncthreads();
}

// `body` is the host's instance of what `kernel` runs. With `plant` "before" or "after" an element is missing at
// that end. With "first", "middle" or "last", one thread, `thread` or the nearest below that can, leaves the memory.
template <typename Body, typename Kernel>
void launch(Body body, Kernel kernel, int count, int stride, int thread, Memory memory, std::string plant) {
  // The shift keeps unsigned indices from wrapping.
  Arguments a = {count, stride, 10000, -1, 0, 0};
  long least = LONG_MAX, most = LONG_MIN;
  for (int t = 0; t < kThreads; ++t) {
    int steps = 0;
    body(Recorder{0, 0, &least, &most}, t, a, steps);
    if (t <= thread && steps > 0) a.thread = t, a.step = plant == "last" ? steps - 1 : plant == "middle" ? steps / 2 : 0;
  }
  int size = most - least + 1 - (plant == "after");
  a.shift -= least + (plant == "before");
  if (plant == "first" || plant == "middle" || plant == "last") a.jump = size;
  // From inside, the indices of the first half are negative. From before, none is small.
  int start = memory == Memory::InsideAllocation ? size / 2 : memory == Memory::BeforeAllocation ? -100 : 0;
  a.shift -= start;

  std::vector<int> values(size);
  for (int i = 0; i < size; ++i) values[i] = valueAt(i);
  // Whatever a jump leaves, it must not reach another allocation: from inside one, that may be meant.
  if (start != 0 && a.jump > 0) a.jump = 1 << 28;
  DeviceArray<int> data(values), out(kThreads);
  DeviceArray<int*> table(std::vector<int*>(kThreads, data + start));
  kernel<<<1, kThreads, memory == Memory::Lds ? size * sizeof(int) : 0>>>(data + start, table, size, a, out);
  std::vector<int> sums = out.read();
  for (int t = 0; t < kThreads; ++t) {
    int steps = 0;
    EXPECT(sums[t] == body(Recorder{start, size, &least, &most}, t, a, steps));
  }
}
