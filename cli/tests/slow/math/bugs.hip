// Calls of rocBLAS on a buffer that is four bytes short, on a freed one, and on one that nothing has written.
#include <rocblas/rocblas.h>

#include "common.h"

int main() {
  const int n = 67;
  const float one = 1, zero = 0;
  const auto plain = rocblas_operation_none;
  rocblas_handle handle;
  CHECK(rocblas_create_handle(&handle));
  Buffer<float> a(numbers<float>(n * n, 1)), c(n * n), unwritten(n);
  float *too_short, *freed;
  CHECK(hipMalloc(&too_short, n * n * sizeof(float) - 4));  // <- short
  CHECK(hipMemset(too_short, 0, n * n * sizeof(float) - 4));
  CHECK(hipMalloc(&freed, n * sizeof(float)));
  CHECK(hipFree(freed));  // <- freed

  rocblas_saxpy(handle, n * n, &one, a, 1, too_short, 1);  // <- axpy
  rocblas_sgemm(handle, plain, plain, n, n, n, &one, a, n, a, n, &zero, too_short, n);  // <- gemm result
  rocblas_sgemm(handle, plain, plain, n, n, n, &one, too_short, n, a, n, &zero, c, n);  // <- gemm factor
  rocblas_sscal(handle, n, &zero, freed, 1);  // <- scal
  rocblas_saxpy(handle, n, &one, unwritten, 1, a, 1);  // <- unwritten
  CHECK(hipDeviceSynchronize());
  CHECK(hipFree(too_short));
  CHECK(rocblas_destroy_handle(handle));
}
