// Histogram of bytes: atomics on shared memory at indices that come from the data, then a merge.
#include "bench.h"

constexpr int kBins = 256;

__global__ void histogram(int n, const unsigned char* data, int bins, unsigned* counts) {
  __shared__ unsigned local[kBins];
  for (int bin = threadIdx.x; bin < bins; bin += blockDim.x) local[bin] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    atomicAdd(&local[data[i] * bins / 256], 1u);
  __syncthreads();
  for (int bin = threadIdx.x; bin < bins; bin += blockDim.x) atomicAdd(&counts[bin], local[bin]);
}

int main(int argc, char** argv) {
  Benchmark bench("histogram", argc, argv);
  const int n = bench.size(50000, 160 << 20), blocks = bench.size(8, 2048), bins = 200;
  std::vector<unsigned char> bytes(n);
  std::vector<unsigned> expected(bins);
  for (int i = 0; i < n; ++i) {
    bytes[i] = scramble(i);
    ++expected[bytes[i] * bins / 256];
  }
  Buffer<unsigned char> data(bytes);
  Buffer<unsigned> counts(bins);

  bench.time([&] { counts.clear(); }, [&] { histogram<<<blocks, 256>>>(n, data, bins, counts); });

  EXPECT(counts.read() == expected);
  bench.report();
}
