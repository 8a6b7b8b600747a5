// What correct programs do: reductions, the runtime's state machine, sections, mappers, tasks and math.
// build: -fhipsan-driver=clang -fopenmp
// targets: emulator
// amd-variant: -fhipsan-lds=heap
// run: --check race,init,leak
#include <omp.h>
#include <cmath>
#include <complex>
#include <cstdio>
#include <numeric>
#include <vector>

#define EXPECT(condition) \
  if (!(condition))       \
  return printf("line %d is wrong\n", __LINE__)

#pragma omp declare target
int weights[4] = {1, 2, 3, 4};
#pragma omp end declare target

struct Grid {
  char tag;
  int rows;
  double cells[16];
  int* data;
};
#pragma omp declare mapper(whole : Grid g) map(g, g.data[0 : g.rows])

__attribute__((noinline)) int sum_of(const int* values, int count) {
  int sum = 0;
#pragma omp parallel for reduction(+ : sum)
  for (int i = 0; i < count; ++i)
    sum += values[i];
  return sum;
}

int main() {
  const int n = 3000;
  std::vector<int> xs(n), ys(n);
  std::iota(xs.begin(), xs.end(), 0);
  int *x = xs.data(), *y = ys.data();

  long sum = 0;
  int most = 0, parts[3] = {};
#pragma omp target teams distribute parallel for map(to : x[:n]) reduction(+ : sum, parts[:3]) reduction(max : most)
  for (int i = 0; i < n; ++i) {
    sum += x[i] * weights[i % 4];
    most = std::max(most, x[i]);
    ++parts[i % 3];
  }
  EXPECT(sum == 11250000 && most == n - 1 && parts[2] == 1000);

  // Each section's pointer lies before its block, and some lie at another block's start.
#pragma omp target data map(to : x[0 : 1024], y[0 : 1024])
  for (int first = 1024; first < 2048; first += 256) {
#pragma omp target teams distribute parallel for map(to : x[first : 256]) map(from : y[first : 256])
    for (int i = first; i < first + 256; ++i)
      y[i] = 2 * x[i];
  }
  EXPECT(y[1024] == 2048 && y[2047] == 4094);

  // One thread runs the team's code, and the others wait in the state machine.
#pragma omp target teams distribute num_teams(3) thread_limit(128) map(to : x[:n]) map(from : y[:6])
  for (int row = 0; row < 6; ++row) {
    int tile[100];
#pragma omp parallel for
    for (int i = 0; i < 100; ++i)
      tile[i] = x[row * 100 + i];
    y[row] = sum_of(tile, 100);
  }
  EXPECT(y[0] == 4950 && y[5] == 54950);

#pragma omp target teams num_teams(2) thread_limit(256) map(from : y[:256])
  {
    int tile[128];
#pragma omp parallel num_threads(128)
    {
      int t = omp_get_thread_num();
      tile[t] = t;
#pragma omp barrier
      y[omp_get_team_num() * 128 + t] = tile[127 - t];
    }
  }
  EXPECT(y[0] == 127 && y[255] == 0);

#pragma omp target teams distribute parallel for num_teams(2) thread_limit(4) map(to : x[:n]) map(from : y[:8])
  for (int row = 0; row < 8; ++row) {
    int low = n, total = 0;
#pragma omp parallel for reduction(min : low)
    for (int i = 0; i < 10; ++i)
      low = std::min(low, x[row * 10 + i]);
#pragma omp parallel for reduction(+ : total)
    for (int i = 0; i < 10; ++i)
      total += x[row * 10 + i] - low;
    y[row] = total + low;
  }
  EXPECT(y[0] == 45 && y[7] == 115);

  int count = 0, singles = 0, critical = 0;
#pragma omp target parallel num_threads(128) map(count, singles, critical)
  {
#pragma omp for schedule(dynamic, 3)
    for (int i = 0; i < 200; ++i) {
#pragma omp atomic
      ++count;
    }
#pragma omp single
    singles += count;
    if (omp_get_thread_num() % 64 == 0) {
#pragma omp critical
      ++critical;
    }
  }
  EXPECT(count == 200 && singles == 200 && critical == 2);

  Grid grid{'g', 8, {}, x};
#pragma omp target teams distribute parallel for map(grid.rows, grid.cells)
  for (int i = 0; i < 16; ++i)
    grid.cells[i] = std::sqrt(double(i * i)) + std::abs(std::complex<double>(3, 4)) * grid.rows;
  int scale[3] = {5, 6, 7};
#pragma omp target map(mapper(whole), tofrom : grid) firstprivate(scale)
  grid.data[7] = scale[2];
  EXPECT(grid.cells[15] == 55 && x[7] == 7);

  int device = omp_get_default_device(), last = 0;
  int* block = static_cast<int*>(omp_target_alloc(n * sizeof(int), device));
  omp_target_memset(block, 0, n * sizeof(int), device);
#pragma omp target teams loop is_device_ptr(block) nowait depend(out : block)
  for (int i = 0; i < n; ++i)
    block[i] += i;
#pragma omp target is_device_ptr(block) nowait depend(inout : block)
  block[n - 1] += block[1];
#pragma omp taskwait
  omp_target_memcpy(&last, block, sizeof(int), 0, (n - 1) * sizeof(int), omp_get_initial_device(), device);
  omp_target_free(block, device);
  EXPECT(last == n);
  puts("ok");
}
