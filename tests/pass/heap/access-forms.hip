// Every form of access, up to the last byte of its allocation.
#include "../../support.h"

typedef int Quad __attribute__((vector_size(16)));

struct __attribute__((packed)) Tagged {
  char tag;
  int value;
};

__global__ void doubleQuads(const Quad* in, Quad* out) { out[threadIdx.x] = in[threadIdx.x] * 2; }

__global__ void contend(int* counters, unsigned long long* wide, float* sum) {
  int id = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(&counters[0], 1);
  atomicMax(&counters[1], id);
  if (atomicCAS(&counters[2], 0, 1) == 0) atomicAdd(&counters[3], 1);
  atomicAdd(wide, 1ull << 32);
  atomicAdd(sum, 0.5f);
}

__global__ void shuffleBytes(char* bytes, size_t half, size_t none) {
  __builtin_memset(bytes, 'a', half);
  __builtin_memcpy(bytes + half, bytes, half);
  bytes[0] = 'b';
  __builtin_memmove(bytes + 1, bytes, 2 * half - 1);
  __builtin_memset(bytes + 2 * half, 'c', none);
}

__global__ void bumpPacked(Tagged* items) { items[threadIdx.x].value += items[threadIdx.x].tag; }

int main() {
  DeviceArray<int> in(sequence(12)), out(12);
  doubleQuads<<<1, 3>>>(reinterpret_cast<Quad*>(in + 0), reinterpret_cast<Quad*>(out + 0));
  EXPECT(out.read()[11] == 22);
#ifdef __HIP_PLATFORM_AMD__
  // AMD GPUs need only 4-byte alignment for a vector.
  doubleQuads<<<1, 2>>>(reinterpret_cast<Quad*>(in + 1), reinterpret_cast<Quad*>(out + 3));
  EXPECT(out.read()[3] == 2 && out.read()[10] == 16);
#endif

  DeviceArray<int> counters(4);
  DeviceArray<unsigned long long> wide(1);
  DeviceArray<float> sum(1);
  contend<<<3, 70>>>(counters, wide, sum);
  EXPECT(counters.read() == std::vector<int>({210, 209, 1, 1}));
  EXPECT(wide.read()[0] == 210ull << 32 && sum.read()[0] == 105);

  DeviceArray<char> bytes(6);
  shuffleBytes<<<1, 1>>>(bytes, 3, 0);
  EXPECT(bytes.read() == std::vector<char>({'b', 'b', 'a', 'a', 'a', 'a'}));

  DeviceArray<Tagged> items(std::vector<Tagged>{{1, 10}, {2, 20}, {3, 30}});
  bumpPacked<<<1, 3>>>(items);
  EXPECT(items.read()[2].value == 33);
  puts("ok");
}
