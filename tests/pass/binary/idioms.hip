// Code without checks uses HIP's own memory, biased pointers, and accesses that the back end has widened.
// targets: emulator
// build: -fno-hipsan -g
// stdout: from the device: 3
#include "../../support.h"

__device__ int table[3] = {1, 2, 3};
using Three = int __attribute__((ext_vector_type(3)));

__global__ void useRuntime() {
  int* block = static_cast<int*>(malloc(sizeof(int)));
  *block = table[2];
  printf("from the device: %d\n", *block);
  free(block);
}

__global__ void fromOne(int* biased, int first) { biased[first + threadIdx.x] += 1; }

__global__ void widened(const char* __restrict__ text, const int* __restrict__ three, unsigned char* flags, int* out) {
  const char* letters = static_cast<const char*>(__builtin_assume_aligned(text, 4));
  Three numbers;
  __builtin_memcpy(&numbers, __builtin_assume_aligned(three, 16), 12);
  *out = letters[4] + numbers.x + numbers.y + numbers.z;
  __hip_atomic_fetch_or(flags + 4, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  __hip_atomic_fetch_add(flags + 4, 2, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

int main() {
  DeviceArray<int> three(sequence(3)), out(1);
  DeviceArray<char> text({0, 0, 0, 0, 10});
  DeviceArray<unsigned char> flags(5);
  useRuntime<<<1, 1>>>();
  fromOne<<<1, 3>>>(static_cast<int*>(three) - 100000, 100000);
  widened<<<1, 1>>>(text, three, flags, out);
  EXPECT(out.read()[0] == 16 && flags.read()[4] == 3);
  puts("ok");
}
