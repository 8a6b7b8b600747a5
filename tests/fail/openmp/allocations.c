// Mistakes with omp_target_alloc and its kin, in C.
// build: -fopenmp
// targets: emulator
// run: --check leak
// expect: heap-buffer-overflow at=beyond access=write space=device object-size=40 offset=40 allocated=allocation
// expect: heap-buffer-overflow at=copy access=write size=40 offset=4
// expect: heap-buffer-overflow at=fill access=write size=44 offset=0
// expect: heap-use-after-free at=freed object-size=40 allocated=allocation freed=free
// expect: double-free at=again freed=free
// expect: bad-free at=host
// expect: heap-buffer-overflow at=pinned space=pinned object-size=12 offset=12
// expect: heap-buffer-overflow at=malloc space=device-heap object-size=8 offset=8
// expect: leak at=leak object-size=24
#include <omp.h>
#include <stdlib.h>

void* llvm_omp_target_alloc_host(size_t size, int device);
void llvm_omp_target_free_host(void* block, int device);

int main(int one, char** arguments) {
  int device = omp_get_default_device(), host = omp_get_initial_device(), numbers[10] = {0};
  int* block = omp_target_alloc(10 * sizeof(int), device);  // <- allocation
#pragma omp target teams distribute parallel for is_device_ptr(block)
  for (int i = 0; i <= 10; ++i)
    block[i] = i;  // <- beyond
  omp_target_memcpy(block, numbers, sizeof(numbers), 4, 0, device, host);  // <- copy
  omp_target_memset(block, 0, 44, device);                                 // <- fill
  omp_target_free(block, device);                                          // <- free

  // The runtime's own pool would give the same memory out again.
  int* next = omp_target_alloc(10 * sizeof(int), device);
#pragma omp target is_device_ptr(block, next)
  next[0] = block[0];               // <- freed
  omp_target_free(block, device);   // <- again
  omp_target_free(numbers, device);  // <- host

  int* pinned = llvm_omp_target_alloc_host(12, device);
#pragma omp target is_device_ptr(pinned, next)
  {
    pinned[2 + one] = 1;  // <- pinned
    volatile int* own = malloc(8);
    own[1 + one] = 1;  // <- malloc
    free((void*)own);
  }
  llvm_omp_target_free_host(pinned, device);
  omp_target_free(next, device);
  omp_target_alloc(24, device);  // <- leak
}
