// y = a * x + y: three memory accesses a thread, and almost nothing else.
#include "bench.h"

__global__ void saxpy(int n, float a, const float* x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

int main(int argc, char** argv) {
  Benchmark bench("saxpy", argc, argv);
  const int n = bench.size(20000, 64 << 20);
  std::vector<float> hostX = randomFloats(n, 1), hostY = randomFloats(n, 2);
  Buffer<float> x(hostX), y(n), firstY(hostY);

  bench.time([&] { CHECK(hipMemcpy(y, firstY, n * sizeof(float), hipMemcpyDeviceToDevice)); },
             [&] { saxpy<<<blocksFor(n, 256), 256>>>(n, 2.5f, x, y); });

  std::vector<float> result = y.read();
  for (int i = 0; i < n; ++i) EXPECT(isClose(result[i], 2.5 * hostX[i] + hostY[i]));
  bench.report();
}
