// Knows nothing of HIP. Calls `ramp` in each LIBRARY LENGTH pair of its arguments.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char** arguments) {
  for (int i = 1; i + 1 < count; i += 2) {
    void* library = dlopen(arguments[i], RTLD_NOW | RTLD_LOCAL);
    if (!library) return puts(dlerror()), 3;
    int (*ramp)(int) = (int (*)(int))dlsym(library, "ramp");
    printf("last %d\n", ramp(atoi(arguments[i + 1])));
    dlclose(library);
  }
}
