// A kernel writes through a pointer to ordinary host memory of the kind that the argument names.
#include <hip/hip_runtime.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstring>

__global__ void increment(int* value) { ++*value; }

int main(int, char** argv) {
  int protection = strcmp(argv[1], "writable") ? PROT_READ : PROT_READ | PROT_WRITE;
  int* value = (int*)mmap(nullptr, 4096, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  increment<<<1, 1>>>(strcmp(argv[1], "unmapped") ? value : (int*)0x7000);
  if (hipDeviceSynchronize() == hipSuccess) printf("value %d\n", *value);
}
