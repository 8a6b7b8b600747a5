// Virtual functions, pointers to members and functions, and variables that start as addresses of others.
// amd-variant: --offload-arch=amdgcnspirv
#include "../../support.h"

struct Shape {
  int scale = 2;
  __device__ virtual int area() const { return 0; }
};

struct Square : Shape {
  int side = 3;
  __device__ int area() const override { return scale * side * side; }
};

__device__ int primes[3] = {2, 3, 5};
__device__ const int* ends[2] = {primes, primes + 3};

__device__ int twice(int n) { return 2 * n; }
__device__ int thrice(int n) { return 3 * n; }

__global__ void measure(int* out, int one) {
  Shape none;
  Square square;
  const Shape* shapes[] = {&none, &square};
  int (Shape::*method)() const = &Shape::area;
  int (*functions[])(int) = {twice, thrice};
  *out = functions[one]((shapes[one]->*method)()) + shapes[1 - one]->area() + ends[one][-1];
}

int main() {
  int *out, got;
  CHECK(hipMalloc(&out, sizeof(int)));
  measure<<<1, 1>>>(out, 1);
  CHECK(hipMemcpy(&got, out, sizeof(int), hipMemcpyDeviceToHost));
  puts(got == 59 ? "ok" : "wrong");
}
