// Code that came from Fortran: indices start at 1, so each pointer lies before its array.
#include "bench.h"

__global__ void waxpy(int n, double a, const double* x, const double* y, double* w) {
  int i = blockIdx.x * blockDim.x + threadIdx.x + 1;
  if (i <= n) w[i] = a * x[i] + y[i];
}

__global__ void gemv(int m, int n, const double* a, int lda, const double* x, double* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x + 1;
  if (i > m) return;
  double sum = 0;
  for (int j = 1; j <= n; ++j) sum += a[i + j * lda] * x[j];
  y[i] = sum;
}

// Relaxes each column of air from the ground up, and then from the top down.
__global__ void sweep(int m, int levels, const double* source, double* field) {
  int i = blockIdx.x * blockDim.x + threadIdx.x + 1;
  if (i > m) return;
  field[i + m] = source[i + m];
  for (int k = 2; k <= levels; ++k) field[i + k * m] = source[i + k * m] + 0.25 * field[i + (k - 1) * m];
  for (int k = levels - 1; k >= 1; --k) field[i + k * m] += 0.5 * field[i + (k + 1) * m];
}

std::vector<double> randomDoubles(size_t count, unsigned seed) {
  std::vector<float> values = randomFloats(count, seed);
  return {values.begin(), values.end()};
}

int main(int argc, char** argv) {
  Benchmark bench("biased-fortran", argc, argv);
  const int m = bench.size(250, 1 << 18), n = bench.size(40, 64);
  std::vector<double> hostA = randomDoubles(m * n, 1), hostB = randomDoubles(m * n, 2), hostX = randomDoubles(n, 3);
  Buffer<double> a(hostA), b(hostB), x(hostX), w(m * n), y(m), field(m * n);

  bench.time([&] {
    waxpy<<<blocksFor(m * n, 256), 256>>>(m * n, 2, a - 1, b - 1, w - 1);
    gemv<<<blocksFor(m, 256), 256>>>(m, n, a - (1 + m), m, x - 1, y - 1);
    sweep<<<blocksFor(m, 256), 256>>>(m, n, b - (1 + m), field - (1 + m));
  });

  std::vector<double> sums = w.read(), product = y.read(), swept = field.read();
  for (int i = 0; i < m * n; ++i) EXPECT(isClose(sums[i], 2 * hostA[i] + hostB[i]));
  for (int i : sampleIndices(m)) {
    std::vector<double> column(n);
    double sum = 0;
    for (int k = 0; k < n; ++k) {
      sum += hostA[i + k * m] * hostX[k];
      column[k] = hostB[i + k * m] + (k > 0 ? 0.25 * column[k - 1] : 0);
    }
    for (int k = n - 2; k >= 0; --k) column[k] += 0.5 * column[k + 1];
    EXPECT(isClose(product[i], sum));
    for (int k = 0; k < n; ++k) EXPECT(isClose(swept[i + k * m], column[k]));
  }
  bench.report();
}
