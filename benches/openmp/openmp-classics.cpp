// Classic kernels as OpenMP's target regions. It runs once, at a size for the emulator.
#include <omp.h>
#include <algorithm>
#include <cstdio>
#include <numeric>
#include <vector>

using Floats = std::vector<float>;

// Small whole numbers, whose sums are exact in any order.
static Floats numbers(int count) {
  Floats all(count);
  for (int i = 0; i < count; ++i) all[i] = i * 7 % 11;
  return all;
}

static bool saxpy(int n) {
  Floats xs = numbers(n), ys(n, 1);
  float *x = xs.data(), *y = ys.data();
#pragma omp target teams distribute parallel for map(to : x[:n]) map(y[:n])
  for (int i = 0; i < n; ++i) y[i] += 2 * x[i];
  return y[n - 1] == 1 + 2 * x[n - 1];
}

static bool section(int n, int first) {
  Floats xs = numbers(n), ys(n);
  float *x = xs.data(), *y = ys.data();
#pragma omp target teams distribute parallel for map(to : x[first - 1 : n - first + 1]) map(from : y[first : n - first])
  for (int i = first; i < n; ++i) y[i] = x[i] - x[i - 1];
  return y[first] == x[first] - x[first - 1];
}

static bool stencil(int n) {
  Floats ins = numbers(n * n * n), outs(ins.size());
  float *in = ins.data(), *out = outs.data();
  auto around = [=](const float* cells, int i) {
    return cells[i - 1] + cells[i + 1] + cells[i - n] + cells[i + n] + cells[i - n * n] + cells[i + n * n] - 6 * cells[i];
  };
#pragma omp target teams distribute parallel for collapse(3) map(to : in[:n * n * n]) map(out[:n * n * n]) firstprivate(around)
  for (int z = 1; z < n - 1; ++z)
    for (int y = 1; y < n - 1; ++y)
      for (int x = 1; x < n - 1; ++x) out[(z * n + y) * n + x] = around(in, (z * n + y) * n + x);
  return out[n * n + n + 1] == around(in, n * n + n + 1);
}

static bool product(int n) {
  Floats as = numbers(n * n), bs(n * n, 1), cs(n * n);
  float *a = as.data(), *b = bs.data(), *c = cs.data();
#pragma omp target teams distribute parallel for collapse(2) map(to : a[:n * n], b[:n * n]) map(from : c[:n * n])
  for (int row = 0; row < n; ++row)
    for (int column = 0; column < n; ++column) {
      float sum = 0;
      for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + column];
      c[row * n + column] = sum;
    }
  return c[n - 1] == std::accumulate(a, a + n, 0.0f);
}

static bool sparseProduct(int n, int each) {
  Floats values(n * each, 1), xs(n, 2), ys(n);
  std::vector<int> starts(n + 1), columns(n * each);
  for (int row = 0; row <= n; ++row) starts[row] = row * each;
  for (int i = 0; i < n * each; ++i) columns[i] = i * 37 % n;
  float *value = values.data(), *x = xs.data(), *y = ys.data();
  int *start = starts.data(), *column = columns.data();
#pragma omp target teams distribute parallel for map(to : value[:n * each], column[:n * each], start[:n + 1], x[:n]) map(from : y[:n])
  for (int row = 0; row < n; ++row) {
    float sum = 0;
    for (int i = start[row]; i < start[row + 1]; ++i) sum += value[i] * x[column[i]];
    y[row] = sum;
  }
  return y[n - 1] == 2 * each;
}

static bool dot(int n) {
  Floats xs = numbers(n), ys(n, 1);
  float *x = xs.data(), *y = ys.data(), sum = 0;
#pragma omp target teams distribute parallel for map(to : x[:n], y[:n]) reduction(+ : sum)
  for (int i = 0; i < n; ++i) sum += x[i] * y[i];
  return sum == std::accumulate(x, x + n, 0.0f);
}

static bool histogram(int n) {
  Floats xs = numbers(n);
  float* x = xs.data();
  int bins[11] = {};
#pragma omp target teams distribute parallel for map(to : x[:n]) map(bins)
  for (int i = 0; i < n; ++i) {
#pragma omp atomic
    ++bins[int(x[i])];
  }
  return bins[3] == std::count(x, x + n, 3.0f);
}

static bool reverseTiles(int tiles) {
  constexpr int kTile = 256;
  Floats ins = numbers(tiles * kTile), outs(ins.size());
  float *in = ins.data(), *out = outs.data();
#pragma omp target teams distribute map(to : in[:tiles * kTile]) map(from : out[:tiles * kTile])
  for (int t = 0; t < tiles; ++t) {
    float tile[kTile];
#pragma omp parallel for
    for (int i = 0; i < kTile; ++i) tile[i] = in[t * kTile + i];
#pragma omp parallel for
    for (int i = 0; i < kTile; ++i) out[t * kTile + i] = tile[kTile - 1 - i];
  }
  return out[0] == in[kTile - 1];
}

int main(int count, char**) {
  // The compiler must not know the sizes.
  const int one = count > 0;
  double start = omp_get_wtime();
  bool is_right = saxpy(20000 * one) && section(20000 * one, 5000) && stencil(28 * one) && product(64 * one) &&
                  sparseProduct(4096 * one, 16) && dot(20000 * one) && histogram(20000 * one) && reverseTiles(64 * one);
  printf("openmp-classics %.4f\n", 1000 * (omp_get_wtime() - start));
  return !is_right;
}
