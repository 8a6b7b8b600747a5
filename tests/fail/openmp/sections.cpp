// Regions that reach beyond what is mapped, and data that is not mapped or is no longer.
// build: -fhipsan-driver=clang -fopenmp
// targets: emulator
// expect: heap-buffer-overflow at=short access=write space=section name="y[0:n - 1]" object-size=396 offset=396
//   allocated=mapped-short launched=mapped-short kernel="target region at line"
// expect: heap-buffer-overflow at=before access=read name=x[10:20] object-size=80 offset=-4 allocated=mapped-late
// expect: heap-buffer-overflow at=far access=read name=z[5000:10] offset=-20000
// expect: heap-buffer-overflow at=second name=b[:n] object-size=400 offset=400 allocated=entered
// expect: heap-buffer-overflow at=mapper name=v.data[0:v.size] object-size=40 offset=40
// expect: wild-access at=never
// expect: wild-access at=gone
// expect: heap-use-after-free at=stale name=x[:n] allocated=data
// expect: global-buffer-overflow at=declared name=table object-size=32 offset=32
#include <vector>

#pragma omp declare target
int table[8];
#pragma omp end declare target

struct Vector {
  int size;
  float* data;
};
#pragma omp declare mapper(Vector v) map(v, v.data[0 : v.size])

int main(int one, char**) {
  const int n = 100;
  std::vector<float> xs(n), ys(n), as(n), bs(n);
  float *x = xs.data(), *y = ys.data(), *a = as.data(), *b = bs.data();

#pragma omp target teams distribute parallel for map(to : x[:n]) map(from : y[0 : n - 1])  // <- mapped-short
  for (int i = 0; i < n; ++i)
    y[i] = x[i];  // <- short

#pragma omp target teams distribute parallel for map(to : x[10 : 20]) map(from : y[10 : 20])  // <- mapped-late
  for (int i = 10; i < 30; ++i)
    y[i] = x[i - 1];  // <- before

  std::vector<float> zs(6000);
  float* z = zs.data();
#pragma omp target map(to : z[5000 : 10]) map(from : y[:1])
  y[0] = z[one - 1];  // <- far

#pragma omp target enter data map(to : a[:n])
#pragma omp target enter data map(to : a[:n], b[:n])  // <- entered
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; ++i)
    a[i] = b[i + 1];  // <- second

  Vector vector{10, y};
#pragma omp target map(vector)
  vector.data[9 + one] = 1;  // <- mapper

#pragma omp target
  x[0] = 1;  // <- never

#pragma omp target exit data map(delete : a[:n], b[:n])
#pragma omp target
  b[3] = 1;  // <- gone

  float* on_device;
#pragma omp target data map(x[:n]) use_device_ptr(x)  // <- data
  on_device = x;
#pragma omp target is_device_ptr(on_device)
  on_device[1] = 1;  // <- stale

#pragma omp target
  table[7 + one] = 1;  // <- declared
}
