// Calls each of device-lib's entry points that a build with all checks uses. It includes nothing,
// and so builds quickly.
#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE extern "C" __attribute__((device))

DEVICE unsigned long __ockl_dm_alloc(unsigned long size);
DEVICE void __ockl_dm_dealloc(unsigned long address);

__attribute__((device)) int table[8];
__attribute__((device)) struct { int first[4], second[4]; } pair;

KERNEL uniform(int* out, int at) { out[at] = table[at]; }

KERNEL loaded(int __attribute__((address_space(1)))** rows, int at) {
  for (auto* row = rows[at]; *row; row += at) *row = 0;
}

KERNEL without_frames(int* out, int** blocks, int at) {
  out[at] = (at & 8 ? table : pair.second)[at] + pair.first[at];
  __ockl_dm_dealloc((unsigned long)blocks[0]);
  blocks[1] = (int*)__ockl_dm_alloc(at);
  if (at == 9) __builtin_trap();
}

DEVICE __attribute__((noinline)) void callee(int** pointers, int at) {
  pointers[at][at] = table[at] + pair.first[at];
  __ockl_dm_dealloc((unsigned long)pointers[1]);
  if (at == 9) __builtin_trap();
}

KERNEL with_frames(int* out, int at) {
  int* pointers[] = {(int*)__builtin_alloca(at), out};
  callee(pointers, at);
}

// A kernel that frees memory makes no lookup that outlasts an access.
DEVICE __attribute__((noinline)) void clear(int** rows, int at) {
  for (int* row = rows[at]; *row; row += at) *row = 0;
}

KERNEL with_frames_and_no_free(int** rows, int at) { clear(rows, at); }
