// What lies beyond a descriptor's range is not touched, and is no error. Nor is exempt assembly.
// targets: amd
// run: --check race,init,sync
#include "../../buffers.h"
#include "../../support.h"

constexpr int kCount = 101, kThreads = 128;

__global__ void pad(int* values, int* out) {
  const int i = threadIdx.x;
  // The last word that is in range shares a load with three that are not.
  const auto four = __builtin_amdgcn_raw_buffer_load_b128(resource(values, 4 * kCount), 16 * i, 0, 0);
  const int masked = loadRaw(descriptor(values, 0, kNoLimit, kRawBuffer), i < kCount ? 4 * i : 1 << 31, 0, 0);
  const int absent = __builtin_amdgcn_raw_buffer_load_b32(resource(nullptr, 0), 4 * i, 0, 0);
  // The base lies before the allocation, and the offsets make up for that.
  const int shifted = loadRaw(descriptor(values - 4, 0, 4 * kCount + 16, kRawBuffer), 4 * i, 16, 0);
  __builtin_amdgcn_raw_buffer_store_b32(four[0] + four[3] + masked + absent + shifted, resource(out, 4 * kCount), 4 * i, 0, 0);
}

__attribute__((no_sanitize("address"))) __global__ void peek(int* values) {
  int value;
  asm volatile("global_load_dword %0, %1, off\ns_waitcnt vmcnt(0)" : "=v"(value) : "v"(values + kCount));
}

int main() {
  DeviceArray<int> values(sequence(kCount)), out(kCount);
  pad<<<1, kThreads>>>(values, out);
  peek<<<1, 1>>>(values);
  const std::vector<int> got = out.read();
  const auto at = [](int i) { return i < kCount ? i : 0; };
  for (int i = 0; i < kCount; ++i) EXPECT(got[i] == at(4 * i) + at(4 * i + 3) + 2 * i);
  puts("ok");
}
