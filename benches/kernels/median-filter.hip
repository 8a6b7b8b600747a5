// A 5 by 5 median filter that sorts each window in a private array, at indices that depend on the data.
#include "bench.h"

constexpr int kRadius = 2, kWindow = (2 * kRadius + 1) * (2 * kRadius + 1);

__global__ void medianFilter(int width, int height, const float* in, float* out) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  float window[kWindow];
  int count = 0;
  for (int row = max(y - kRadius, 0); row <= min(y + kRadius, height - 1); ++row)
    for (int column = max(x - kRadius, 0); column <= min(x + kRadius, width - 1); ++column) {
      float value = in[row * width + column];
      int slot = count++;
      for (; slot > 0 && window[slot - 1] > value; --slot) window[slot] = window[slot - 1];
      window[slot] = value;
    }
  out[y * width + x] = window[count / 2];
}

int main(int argc, char** argv) {
  Benchmark bench("median-filter", argc, argv);
  const int width = bench.size(60, 2048), height = bench.size(30, 2048);
  std::vector<float> image = randomFloats(width * height, 1);
  Buffer<float> in(image), out(width * height);

  dim3 grid(blocksFor(width, 32), blocksFor(height, 8)), block(32, 8);
  bench.time([&] { medianFilter<<<grid, block>>>(width, height, in, out); });

  std::vector<float> result = out.read();
  for (int i : sampleIndices(width * height, 5000)) {
    std::vector<float> window;
    for (int row = i / width - kRadius; row <= i / width + kRadius; ++row)
      for (int column = i % width - kRadius; column <= i % width + kRadius; ++column)
        if (row >= 0 && row < height && column >= 0 && column < width) window.push_back(image[row * width + column]);
    std::sort(window.begin(), window.end());
    EXPECT(result[i] == window[window.size() / 2]);
  }
  bench.report();
}
