// Correct uses of locals: as bytes, by callees, anew in each iteration, in a recursion, and sized at run time.
#include "../../support.h"

struct Span {
  int* data;
  int length;
};

__device__ __noinline__ void countUp(Span span, int from) {
  for (int* at = span.data; at != span.data + span.length; ++at) *at = from++;
}

__device__ __noinline__ int sumBackwards(const int* end, int length) {
  int sum = 0;
  while (length--) sum += *--end;
  return sum;
}

__device__ int asBytes(int byte) {
  unsigned long long wide = 0x0807060504030201;
  volatile int kept = reinterpret_cast<unsigned char*>(&wide)[byte];
  return kept;
}

__device__ int scopes(int rounds) {
  int sum = 0;
  for (int round = 0; round < rounds; ++round) {
    if (round % 2) {
      int few[2];
      countUp({few, 2}, 1);
      sum += sumBackwards(few + 2, 2);
    } else {
      int many[9];
      countUp({many, 9}, 1);
      sum += sumBackwards(many + 9, 9);
    }
  }
  return sum;
}

__device__ int eitherArray(int which, int length) {
  int shorter[3], longer[8];
  int* chosen = which ? longer : shorter;
  countUp({chosen, length}, 0);
  return chosen[length - 1];
}

struct Link {
  const Link* outer;
  int values[2];
};

// The deepest call reads a local of every call above it.
__device__ __noinline__ int nest(const Link* outer, int depth) {
  Link link = {outer, {0, depth}};
  if (depth > 0) return nest(&link, depth - 1) + link.values[0];
  int sum = 0;
  for (const Link* at = &link; at; at = at->outer) sum += at->values[1];
  return sum;
}

__device__ __noinline__ int sizedAtRunTime(int length) {
  int* values = static_cast<int*>(__builtin_alloca(length * sizeof(int)));
  countUp({values, length}, 1);
  return sumBackwards(values + length, length);
}

__global__ void exercise(int* out) {
  int i = threadIdx.x;
  int* results = out + 5 * i;
  results[0] = asBytes(i % 8);
  results[1] = scopes(i % 4);
  results[2] = eitherArray(i % 2, i % 2 ? 8 : 3);
  results[3] = nest(nullptr, i % 7);
  results[4] = sizedAtRunTime(1 + i % 5);
}

int main() {
  CHECK(hipDeviceSetLimit(hipLimitStackSize, 8192));
  DeviceArray<int> out(5 * 70);
  exercise<<<1, 70>>>(out);
  std::vector<int> got = out.read();
  auto triangle = [](int n) { return n * (n + 1) / 2; };
  const int scopeSums[4] = {0, 45, 48, 93};
  for (int i = 0; i < 70; ++i) {
    EXPECT(got[5 * i] == i % 8 + 1);
    EXPECT(got[5 * i + 1] == scopeSums[i % 4]);
    EXPECT(got[5 * i + 2] == (i % 2 ? 7 : 2));
    EXPECT(got[5 * i + 3] == triangle(i % 7));
    EXPECT(got[5 * i + 4] == triangle(1 + i % 5));
  }
  puts("ok");
}
