// One step of heat diffusion on a cube: seven neighbouring loads a cell.
#include "bench.h"

__global__ void diffuse(int n, float rate, const float* in, float* out) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  int z = blockIdx.z;
  if (x >= n || y >= n) return;
  int i = (z * n + y) * n + x;
  float value = in[i];
  if (x > 0 && x < n - 1 && y > 0 && y < n - 1 && z > 0 && z < n - 1)
    value += rate * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - n * n] + in[i + n * n] - 6 * value);
  out[i] = value;
}

int main(int argc, char** argv) {
  Benchmark bench("stencil", argc, argv);
  const int n = bench.size(28, 384), cells = n * n * n;
  const float rate = 0.1f;
  std::vector<float> heat = randomFloats(cells, 1);
  Buffer<float> in(heat), out(cells);

  dim3 grid(blocksFor(n, 32), blocksFor(n, 8), n), block(32, 8);
  bench.time([&] { diffuse<<<grid, block>>>(n, rate, in, out); });

  std::vector<float> result = out.read();
  for (int i : sampleIndices(cells, 20000)) {
    double flow = 0;
    bool interior = true;
    for (int stride : {1, n, n * n}) {
      int coordinate = i / stride % n;
      interior &= coordinate > 0 && coordinate < n - 1;
      if (interior) flow += heat[i - stride] + heat[i + stride] - 2 * heat[i];
    }
    EXPECT(isClose(result[i], interior ? heat[i] + rate * flow : heat[i]));
  }
  bench.report();
}
