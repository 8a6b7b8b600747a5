// rocThrust and hipCUB agree with the C++ standard library, and their kernels report nothing.
// On gfx1201 at -O0, `copy_if` shows a race of rocPRIM's own, which docs/builds.md lists.
// targets: amd
// not-on: gfx1201
// run: --check race,init,sync
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

#include <algorithm>
#include <hipcub/device/device_histogram.hpp>
#include <numeric>

#include "../../support.h"

struct IsOdd {
  __host__ __device__ bool operator()(int value) const { return value % 2; }
};

static std::vector<int> onHost(const thrust::device_vector<int>& values) {
  std::vector<int> copy(values.size());
  thrust::copy(values.begin(), values.end(), copy.begin());
  return copy;
}

int main() {
  const int n = 5003, bins = 16, top = 1024;
  std::vector<int> values(n), expected(n);
  for (int i = 0; i < n; ++i) values[i] = i * 7919 % top;
  thrust::device_vector<int> input(values.begin(), values.end()), output(n);

  EXPECT(thrust::reduce(input.begin(), input.end()) == std::accumulate(values.begin(), values.end(), 0));

  thrust::inclusive_scan(input.begin(), input.end(), output.begin());
  std::partial_sum(values.begin(), values.end(), expected.begin());
  EXPECT(onHost(output) == expected);

  output.erase(thrust::copy_if(input.begin(), input.end(), output.begin(), IsOdd()), output.end());
  expected.erase(std::copy_if(values.begin(), values.end(), expected.begin(), IsOdd()), expected.end());
  EXPECT(onHost(output) == expected);

  DeviceArray<int> counts(bins);
  auto histogram = [&](void* scratch, size_t& bytes) {
    int *samples = input.data().get(), *out = counts;
    return hipcub::DeviceHistogram::HistogramEven(scratch, bytes, samples, out, bins + 1, 0, top, n);
  };
  size_t bytes = 0;
  CHECK(histogram(nullptr, bytes));
  CHECK(histogram(DeviceArray<char>(bytes + 1), bytes));
  expected.assign(bins, 0);
  for (int value : values) ++expected[value * bins / top];
  EXPECT(counts.read() == expected);

  thrust::sort(input.begin(), input.end());
  std::sort(values.begin(), values.end());
  EXPECT(onHost(input) == values);
  puts("ok");
}
