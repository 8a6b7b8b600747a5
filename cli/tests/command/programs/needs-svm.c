// Asks HSA for what the emulator lacks, and takes no notice of the answer.
#include <dlfcn.h>

int main(void) {
  int (*init)(void) = dlsym(RTLD_DEFAULT, "hsa_init");
  int (*prefetch)(void*, long, long, int, void*, long) = dlsym(RTLD_DEFAULT, "hsa_amd_svm_prefetch_async");
  static char page[4096];
  init();
  prefetch(page, sizeof page, 2, 0, 0, 0);
}
