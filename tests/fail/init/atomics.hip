// Atomics on bits and bytes that do use what was never written, or do race. And an undefined byte that has moved in its word.
// targets: amd
// run: --check race,init
// expect: uninitialized-read at=byte object-size=3
// expect: uninitialized-read at=visited message=branch object-size=4
// expect: uninitialized-read at=lock object-size=8
// expect: uninitialized-read at=flip object-size=12
// expect: uninitialized-read at=moved object-size=5
// expect: data-race at=same-byte other=same-byte object-size=6
#include "../../support.h"

#define ADD(cell, value) __hip_atomic_fetch_add(cell, char(value), __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)

template <typename T>
T* fresh(int count) {
  T* pointer;
  CHECK(hipMalloc(&pointer, count * sizeof(T)));
  return pointer;
}

__global__ void wrongByte(char* cells, int index) {
  cells[0] = 0;
  ADD(&cells[index], 1);  // <- byte
}

__global__ void visit(unsigned* visited, int* out) {
  if (atomicOr(visited, 4) & 4) *out = 1;  // <- visited
}

__global__ void take(int* lock) { atomicCAS(lock, 0, 1); }  // <- lock

__global__ void flip(int* bits) { atomicXor(bits, 1); }  // <- flip

__global__ void moveByte(const char* from, char* to) { to[1] = from[0]; }

__global__ void useByte(const char* cells, int* out) { *out = cells[1] * 3; }  // <- moved

__global__ void sameByte(char* cells) {
  if (blockIdx.x == 0) ADD(&cells[1], 1); else cells[1] = 7;  // <- same-byte
}

int main() {
  DeviceArray<int> out(1);
  DeviceArray<char> zeros(6), copy(2);
  wrongByte<<<1, 1>>>(fresh<char>(3), 1);
  visit<<<1, 1>>>(fresh<unsigned>(1), out);
  take<<<1, 1>>>(fresh<int>(2));
  flip<<<1, 1>>>(fresh<int>(3));
  moveByte<<<1, 1>>>(fresh<char>(5), copy);
  useByte<<<1, 1>>>(copy, out);
  sameByte<<<2, 1>>>(zeros);
  waitForKernels();
}
