// The least that a program can do: one kernel, or with WITH_BLAS one product of rocBLAS's.
#include <hip/hip_runtime.h>
#ifdef WITH_BLAS
#include <rocblas/rocblas.h>
#endif

constexpr int N = 32;

__global__ void fill(float* cells) { cells[blockIdx.x * N + threadIdx.x] = 1; }

int main() {
  float *factor, *result, first = 0;
  if (hipMalloc(&factor, N * N * sizeof(float)) || hipMalloc(&result, N * N * sizeof(float))) return 3;
#ifdef WITH_BLAS
  fill<<<N, N>>>(factor);
  rocblas_handle handle;
  const float alpha = 1.0f / N, beta = 0;
  const auto plain = rocblas_operation_none;
  if (rocblas_create_handle(&handle) ||
      rocblas_sgemm(handle, plain, plain, N, N, N, &alpha, factor, N, factor, N, &beta, result, N))
    return 3;
#else
  fill<<<N, N>>>(result);
#endif
  return hipMemcpy(&first, result, sizeof(first), hipMemcpyDeviceToHost) || first != 1 ? 3 : 0;
}
