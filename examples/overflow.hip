// The grid is rounded up to whole blocks, and the kernel does not test its index.
#include <hip/hip_runtime.h>
#include <cstdio>

__global__ void scale(float *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float v = float(i) / n;
    // Missing: if (i >= n) return;
    y[i] = 2 * v;
}

#define CHECK(call) do { if ((call) != hipSuccess) std::abort(); } while (0)

int main() {
    const int n = 1000, threads = 256;
    float *y = nullptr;
    CHECK(hipMalloc(&y, n * sizeof(float)));

    const int blocks = (n + threads - 1) / threads;

    scale<<<blocks, threads>>>(y, n);

    float last = 0;
    CHECK(hipMemcpy(&last, y + n - 1, sizeof last, hipMemcpyDeviceToHost));
    CHECK(hipFree(y));
    std::printf("y[%d] = %g\n", n - 1, last);
}
