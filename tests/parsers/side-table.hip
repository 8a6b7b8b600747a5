// Has something of each kind that the side table and the metadata can hold.
#define LDS __attribute__((shared))

LDS int of_module[32];
extern LDS int dynamic[];

__attribute__((device, noinline, no_sanitize("address"))) int swap(int at) { return of_module[at & 31]++; }

__attribute__((global, no_sanitize("address"))) void all_kinds(int* out, volatile int* flag, int at) {
  LDS int of_kernel[32];
  of_kernel[at & 31] = dynamic[at] = swap(at);
  __builtin_amdgcn_s_barrier();
  *flag = of_kernel[*out & 31];
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
  // The buffer of `printf`, which is a hidden argument.
  __atomic_fetch_add(((int**)__builtin_amdgcn_implicitarg_ptr())[10], 1, __ATOMIC_RELAXED);
}

__attribute__((global)) void checked(int* out) { *out = swap(1); }
