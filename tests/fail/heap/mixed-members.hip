// One test serves members of three alignments. Only the widest is cut off, and only it minds a shifted pointer.
// expect: heap-buffer-overflow at=weight callers=cut access=read size=4 thread=9,0,0 offset=76 count=1
// expect: misaligned-access at=weight callers=shifted access=read size=4 count=1
// stdout: ok
#include "../../support.h"

constexpr int kCount = 10;

struct Item {
  char tag;
  short length;
  int weight;
};

__device__ __forceinline__ int sum(const volatile Item& item) {
  const int tag = item.tag, length = item.length;
  return tag + length + item.weight;  // <- weight
}

__global__ void readCut(const Item* items, int* out) {
  out[threadIdx.x] = sum(items[threadIdx.x]);  // <- cut
}

__global__ void readShifted(const Item* items, int* out) {
  out[kCount] = sum(items[threadIdx.x]);  // <- shifted
}

int main() {
  Item* items;
  CHECK(hipMallocManaged(&items, kCount * sizeof(Item) - 2));
  for (int i = 0; i < kCount; ++i) {
    items[i].tag = 1, items[i].length = 20;
    if (i < kCount - 1) items[i].weight = 300;
  }
  DeviceArray<int> out(kCount + 1);
  readCut<<<1, kCount>>>(items, out);
  readShifted<<<1, 1>>>(reinterpret_cast<Item*>(&items->length), out);
  std::vector<int> expected(kCount - 1, 321);
  expected.insert(expected.end(), {21, 20 + 300});
  EXPECT(out.read() == expected);
  puts("ok");
}
