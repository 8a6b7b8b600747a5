// One correct call of each other library that `hipsan setup --libraries` fetches.
#include <hipblas/hipblas.h>
#include <hipfft/hipfft.h>
#include <hiprand/hiprand.h>
#include <rocsolver/rocsolver.h>
#include <thrust/execution_policy.h>
#include <thrust/reduce.h>

#include "common.h"

int main() {
  Buffer<float> matrix(std::vector<float>{4, 2, 2, 10});
  hipblasHandle_t blas;
  float sum;
  CHECK(hipblasCreate(&blas));
  CHECK(hipblasSasum(blas, 4, matrix, 1, &sum));
  CHECK(hipblasDestroy(blas));
  expect<float, float>("hipBLAS", {sum}, {18});

  rocblas_handle solver;
  Buffer<int> info(1);
  CHECK(rocblas_create_handle(&solver));
  CHECK(rocsolver_spotrf(solver, rocblas_fill_lower, 2, matrix, 2, info));
  CHECK(rocblas_destroy_handle(solver));
  expect<float, float>("rocSOLVER", matrix.read(), {2, 1, 2, 3});

  const int count = 10001;
  Buffer<float> random(count);
  hiprandGenerator_t generator;
  CHECK(hiprandCreateGenerator(&generator, HIPRAND_RNG_PSEUDO_PHILOX4_32_10));
  CHECK(hiprandGenerateUniform(generator, random, count));
  float* first = random;
  float mean = thrust::reduce(thrust::device, first, first + count) / count;
  CHECK(hiprandDestroyGenerator(generator));
  expect<float, float>("hipRAND, rocThrust", {std::round(mean * 20)}, {10});

  Buffer<float> signal(std::vector<float>{1, 0, 2, 0, 3, 0, 4, 0});
  auto* complex = reinterpret_cast<hipfftComplex*>(static_cast<float*>(signal));
  hipfftHandle plan;
  CHECK(hipfftPlan1d(&plan, 4, HIPFFT_C2C, 1));
  CHECK(hipfftExecC2C(plan, complex, complex, HIPFFT_FORWARD));
  expect<float, float>("hipFFT", signal.read(), {10, 0, -2, 2, -2, 0, -2, -2});
  CHECK(hipfftDestroy(plan));
  std::puts("ok");
}
