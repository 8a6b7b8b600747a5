// A partial tile, read and later written under the same conditions. Their masks of lanes do not all fit
// in the scalar registers of a checked kernel, so some comparisons are made again, with other lanes active.
// targets: amd
#include "../../support.h"

constexpr int kThreads = 64, kItems = 46;

__global__ void __launch_bounds__(kThreads) subtractSum(const int* in, int* out, unsigned count, unsigned stride) {
  const unsigned first = threadIdx.x * stride;
  int items[kItems], sum = 0;
#pragma unroll
  for (int k = 0; k < kItems; ++k) sum += items[k] = first + k * kThreads < count ? in[first + k * kThreads] : 0;
  if (sum % 3 == 0) return;
#pragma unroll
  for (int k = 0; k < kItems; ++k)
    if (first + k * kThreads < count) out[first + k * kThreads] = items[k] - sum;
}

int main() {
  for (unsigned count : {40, 1000, kThreads * kItems - 5}) {
    int *in, *out;
    CHECK(hipMallocManaged(&in, count * sizeof(int)));
    CHECK(hipMallocManaged(&out, count * sizeof(int)));
    for (unsigned i = 0; i < count; ++i) in[i] = i * i % 101, out[i] = -1;
    subtractSum<<<1, kThreads>>>(in, out, count, 1);
    CHECK(hipDeviceSynchronize());
    for (unsigned i = 0; i < count; ++i) {
      int sum = 0;
      for (unsigned j = i % kThreads; j < count; j += kThreads) sum += in[j];
      EXPECT(out[i] == (sum % 3 == 0 ? -1 : in[i] - sum));
    }
  }
  puts("ok");
}
