// Loads HIP as an interpreter does, and clears one byte too many.
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <stdio.h>

int main(void) {
  assert(dlopen("libstdc++.so.6", RTLD_NOW));
  void *hip = dlopen("libamdhip64.so", RTLD_NOW), *rtc = dlopen("libhiprtc.so", RTLD_NOW), *block;
  if (!hip || !rtc) return puts(dlerror());

  int (*allocate)(void**, size_t) = dlsym(hip, "hipMalloc");
  int (*clear)(void*, int, size_t) = dlsym(hip, "hipMemset");
  assert(dlsym(hip, "hipDriverGetVersion") && !dlerror());
  assert(!dlsym(hip, "hipAbsent") && dlerror());
  assert(!dlsym(dlopen("libm.so.6", RTLD_NOW), "hipMalloc") && dlerror());
  // After the program comes hipsan's runtime. After that would come nothing.
  assert(dlsym(RTLD_NEXT, "hipMalloc") == allocate);
  assert(dlsym(rtc, "hiprtcCompileProgram") == dlsym(RTLD_NEXT, "hiprtcCompileProgram"));

  assert(allocate(&block, 10) == 0);
  clear(block, 0, 11);
  puts("ok");
}
