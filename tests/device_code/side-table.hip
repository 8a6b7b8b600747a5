// Kernels with all that the side table describes. It includes nothing, and so builds quickly.
#define KERNEL extern "C" __attribute__((global)) void
#define LDS __attribute__((shared))
#define THREAD __builtin_amdgcn_workitem_id_x()

__attribute__((device, always_inline)) static void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// One clause holds an atomic load between two plain ones.
__attribute__((no_sanitize("address"))) KERNEL clause(int* in, int* out) {
  int* own = in + THREAD;
  int first = own[0];
  int second = __hip_atomic_load(own + 100, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WAVEFRONT);
  out[THREAD] = first * second + own[200];
}

KERNEL stencil(const float* in, float* out, int width, int rounds) {
  for (int round = 0; round < rounds; round++) {
    int at = round * width + THREAD;
    out[at] = in[at - 64] + in[at] + in[at + 64] + in[at + 128];
  }
}

__attribute__((no_sanitize("address"))) KERNEL fences(int* data, int* flag) {
  data[THREAD] = 1;
  __builtin_amdgcn_wave_barrier();
  data[THREAD + 64] = 2;
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  data[THREAD + 128] = 3;
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "singlethread");
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
  barrier();
  data[THREAD + 192] = 4;
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
  data[THREAD + 256] = 5;
  __hip_atomic_store(data + THREAD + 320, 6, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_WORKGROUP);
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
  data[THREAD + 384] = 7;
  __hip_atomic_exchange(flag + THREAD, 8, __ATOMIC_ACQ_REL, __HIP_MEMORY_SCOPE_SYSTEM);
}

// These releases leave no instruction between the stores.
__attribute__((no_sanitize("address"))) KERNEL adjacent(int* data) {
  int* own = data + THREAD;
  own[0] = THREAD;
  __hip_atomic_store(own + 64, THREAD, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_WAVEFRONT);
  __builtin_amdgcn_wave_barrier();
  own[128] = THREAD;
}

#ifdef __gfx950__
constexpr int LARGE = 30000;
#else
constexpr int LARGE = 3000;
#endif
LDS int of_callee[32];
extern LDS int dynamic[];

__attribute__((device, noinline)) int count(int at) { return of_callee[at]++; }

KERNEL variables(int* out, int at) {
  LDS int large[LARGE], small[16];
  large[THREAD] = small[THREAD % 16] = dynamic[THREAD] = count(at);
  barrier();
  out[THREAD] = large[at] + small[at] + dynamic[at];
  barrier();
}
