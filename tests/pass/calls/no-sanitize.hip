// An exempt function may read past any kind of object, whether it is inlined or not.
// Each read stays within a word that holds the object's last byte, so the hardware allows it.
#include "../../support.h"

#define EXEMPT __attribute__((no_sanitize("address")))
#define WORD_ALIGNED __attribute__((aligned(4)))

typedef unsigned __attribute__((may_alias)) Word;

__device__ WORD_ALIGNED char inGlobal[5] = {0, 0, 0, 0, 2};

EXEMPT __device__ __forceinline__ int lowByteInlined(const char* bytes, int word) {
  return reinterpret_cast<const volatile Word*>(bytes)[word] & 0xff;
}

EXEMPT __device__ __noinline__ int lowByteCalled(const char* bytes, int word) {
  return reinterpret_cast<const volatile Word*>(bytes)[word] & 0xff;
}

__global__ void lastBytes(const char* onHeap, int word, int* out) {
  __shared__ WORD_ALIGNED char inShared[5];
  WORD_ALIGNED char onStack[5];
  inShared[4 * word] = 3;
  onStack[4 * word] = 4;
  out[0] = lowByteInlined(onHeap, word) + 10 * lowByteCalled(onHeap, word);
  out[1] = lowByteInlined(inGlobal, word) + 10 * lowByteCalled(inGlobal, word);
  out[2] = lowByteInlined(inShared, word) + 10 * lowByteCalled(inShared, word);
  out[3] = lowByteInlined(onStack, word) + 10 * lowByteCalled(onStack, word);
}

int main() {
  DeviceArray<char> onHeap(std::vector<char>{0, 0, 0, 0, 1});
  DeviceArray<int> out(4);
  lastBytes<<<1, 1>>>(onHeap, 1, out);
  EXPECT(out.read() == std::vector<int>({11, 22, 33, 44}));
  puts("ok");
}
