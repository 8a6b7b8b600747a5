// Correct calls of rocBLAS at levels 1, 2 and 3. The sizes are odd, so that tiles hang over every edge.
#include <rocblas/rocblas.h>

#include "common.h"

static rocblas_handle handle;
static const float one = 1, two = 2, zero = 0;

static void level_1(int n) {
  auto x = numbers<float>(2 * n - 1, 1), y = numbers<float>(n, 2);
  x[2 * (n / 2)] = -7;
  Buffer<float> dx(x), dy(y), copy(n);
  float dot = 0, squares = 0, got_dot, got_norm;
  for (int i = 0; i < n; i++) {
    y[i] = 2 * (y[i] + 2 * x[2 * i]);
    dot += x[2 * i] * y[i];
    squares += x[2 * i] * x[2 * i];
  }
  int largest;
  CHECK(rocblas_saxpy(handle, n, &two, dx, 2, dy, 1));
  CHECK(rocblas_sscal(handle, n, &two, dy, 1));
  CHECK(rocblas_scopy(handle, n, dy, 1, copy, 1));
  CHECK(rocblas_sdot(handle, n, dx, 2, copy, 1, &got_dot));
  CHECK(rocblas_snrm2(handle, n, dx, 2, &got_norm));
  CHECK(rocblas_isamax(handle, n, dx, 2, &largest));
  expect("axpy, scal, copy", copy.read(), y);
  expect<float, float>("dot, nrm2, amax", {got_dot, got_norm, float(largest)},
                       {dot, std::sqrt(squares), float(n / 2 + 1)});
}

static void level_2(int m, int n) {
  auto a = numbers<float>(m * n, 3), x = numbers<float>(n, 4);
  std::vector<float> y(m), z(n);
  Buffer<float> da(a), dx(x), dy(m), dz(n);
  for (int i = 0; i < m * n; i++) y[i % m] += a[i] * x[i / m];
  for (int i = 0; i < m * n; i++) z[i / m] += a[i] * y[i % m];
  for (int i = 0; i < m * n; i++) a[i] += y[i % m] * x[i / m];
  // With a beta of zero, the result's memory need not be initialised.
  CHECK(rocblas_sgemv(handle, rocblas_operation_none, m, n, &one, da, m, dx, 1, &zero, dy, 1));
  CHECK(rocblas_sgemv(handle, rocblas_operation_transpose, m, n, &one, da, m, dy, 1, &zero, dz, 1));
  CHECK(rocblas_sger(handle, m, n, &one, dy, 1, dx, 1, da, m));
  expect("gemv", dz.read(), z);
  expect("ger", da.read(), a);
}

// Multiplies by a triangular matrix and solves, with one right-hand side or with many.
static void triangular(int n, int sides) {
  std::vector<float> a(n * n), x = numbers<float>(n * sides, 5), b = x;
  for (int i = 1; i < n; i++) a[i + (i - 1) * n] = 1;
  for (int i = 0; i < n * sides; i++) b[i] += i % n ? x[i - 1] : 0;
  Buffer<float> da(a), db(b);
  if (sides == 1) {
    CHECK(rocblas_strsv(handle, rocblas_fill_lower, rocblas_operation_none, rocblas_diagonal_unit, n, da, n, db, 1));
  } else {
    CHECK(rocblas_strsm(handle, rocblas_side_left, rocblas_fill_lower, rocblas_operation_none, rocblas_diagonal_unit,
                        n, sides, &one, da, n, db, n));
  }
  expect("triangular", db.read(), x);
}

// A batch of two, in all four layouts.
template <class In, class Out, class Sum>
static void gemm(rocblas_datatype in, rocblas_datatype out, rocblas_datatype sum, int m, int n, int k) {
  for (int layout = 0; layout < 4; layout++) {
    bool turn_a = layout & 1, turn_b = layout & 2;
    auto operation = [](bool turn) { return turn ? rocblas_operation_transpose : rocblas_operation_none; };
    auto a = numbers<In>(2 * m * k, 6), b = numbers<In>(2 * k * n, 7);
    auto c = numbers<Out>(2 * m * n, 8);
    Sum alpha = 1, beta = layout % 3 ? 2 : 0;
    std::vector<double> wanted(c.size());
    for (int at = 0; at < 2 * m * n; at++) {
      int i = at % m, j = at / m % n, batch = at / (m * n);
      wanted[at] = double(beta) * double(c[at]);
      for (int l = 0; l < k; l++) {
        wanted[at] += double(a[batch * m * k + (turn_a ? l + i * k : i + l * m)]) *
                      double(b[batch * k * n + (turn_b ? j + l * n : l + j * k)]);
      }
    }
    Buffer<In> da(a), db(b);
    Buffer<Out> dc(c), dd(c.size());
    CHECK(rocblas_gemm_strided_batched_ex(handle, operation(turn_a), operation(turn_b), m, n, k, &alpha, da, in,
                                          turn_a ? k : m, m * k, db, in, turn_b ? n : k, k * n, &beta, dc, out, m,
                                          m * n, dd, out, m, m * n, 2, sum, rocblas_gemm_algo_standard, 0, 0));
    expect("gemm", dd.read(), wanted);
  }
}

int main() {
  CHECK(rocblas_create_handle(&handle));
  for (int n : {1, 333, 40001}) level_1(n);
  level_2(67, 35);
  level_2(5, 301);
  triangular(77, 1);
  triangular(141, 19);
  const int sizes[][3] = {{3, 5, 7}, {67, 35, 41}, {129, 65, 97}};
  for (auto [m, n, k] : sizes) {
    const auto f16 = rocblas_datatype_f16_r, f32 = rocblas_datatype_f32_r, f64 = rocblas_datatype_f64_r;
    gemm<float, float, float>(f32, f32, f32, m, n, k);
    gemm<double, double, double>(f64, f64, f64, m, n, k);
    gemm<_Float16, _Float16, float>(f16, f16, f32, m, n, k);
    gemm<rocblas_bfloat16, float, float>(rocblas_datatype_bf16_r, f32, f32, m, n, k);
    gemm<int8_t, int32_t, int32_t>(rocblas_datatype_i8_r, rocblas_datatype_i32_r, rocblas_datatype_i32_r, m, n, k);
  }
  CHECK(rocblas_destroy_handle(handle));
  std::puts("ok");
}
