// Softmax of each row, one block a row: three passes, and reductions by shuffle.
#include "bench.h"
#include "lanes.h"

constexpr int kThreads = 256;

template <typename Combine>
__device__ float reduceBlock(float value, Combine combine) {
  __shared__ float partial[kThreads / kLanes];
  for (int mask = kLanes / 2; mask > 0; mask /= 2) value = combine(value, shuffleXor(value, mask));
  if (threadIdx.x % kLanes == 0) partial[threadIdx.x / kLanes] = value;
  __syncthreads();
  value = partial[0];
  for (int group = 1; group < kThreads / kLanes; ++group) value = combine(value, partial[group]);
  return value;
}

__global__ void softmax(int columns, const float* logits, float* probabilities) {
  const float* in = logits + size_t(blockIdx.x) * columns;
  float* out = probabilities + size_t(blockIdx.x) * columns;
  float largest = -INFINITY;
  for (int i = threadIdx.x; i < columns; i += kThreads) largest = fmaxf(largest, in[i]);
  largest = reduceBlock(largest, [](float a, float b) { return fmaxf(a, b); });
  float sum = 0;
  for (int i = threadIdx.x; i < columns; i += kThreads) sum += expf(in[i] - largest);
  sum = reduceBlock(sum, [](float a, float b) { return a + b; });
  for (int i = threadIdx.x; i < columns; i += kThreads) out[i] = expf(in[i] - largest) / sum;
}

int main(int argc, char** argv) {
  Benchmark bench("softmax", argc, argv);
  const int rows = bench.size(12, 16384), columns = bench.size(1500, 4000);
  std::vector<float> hostLogits = randomFloats(rows * columns, 1);
  Buffer<float> logits(hostLogits), probabilities(rows * columns);

  bench.time([&] { softmax<<<rows, kThreads>>>(columns, logits, probabilities); });

  std::vector<float> result = probabilities.read();
  for (int row : sampleIndices(rows, 40)) {
    double sum = 0;
    for (int i = 0; i < columns; ++i) sum += std::exp(double(hostLogits[row * columns + i]));
    for (int i = row * columns; i < (row + 1) * columns; ++i)
      EXPECT(isClose(result[i] * sum, std::exp(double(hostLogits[i]))));
  }
  bench.report();
}
