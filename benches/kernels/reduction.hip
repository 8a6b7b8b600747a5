// Sum of an array: a grid-stride loop, then a tree in dynamic shared memory, in two launches.
#include "bench.h"

__global__ void sumBlocks(int n, const float* in, float* sums) {
  extern __shared__ float partial[];
  float sum = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) sum += in[i];
  partial[threadIdx.x] = sum;
  __syncthreads();
  for (unsigned stride = blockDim.x / 2; stride > 0; stride /= 2) {
    if (threadIdx.x < stride) partial[threadIdx.x] += partial[threadIdx.x + stride];
    __syncthreads();
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

int main(int argc, char** argv) {
  Benchmark bench("reduction", argc, argv);
  const int n = bench.size(60000, 160 << 20), blocks = bench.size(8, 4096), threads = 256;
  std::vector<float> values = randomFloats(n, 1);
  Buffer<float> in(values), sums(blocks), total(1);

  bench.time([&] {
    sumBlocks<<<blocks, threads, threads * sizeof(float)>>>(n, in, sums);
    sumBlocks<<<1, threads, threads * sizeof(float)>>>(blocks, sums, total);
  });

  double expected = 0;
  for (float value : values) expected += value;
  EXPECT(isClose(total.read()[0], expected, 1e-5));
  bench.report();
}
