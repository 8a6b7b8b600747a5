/* A Kokkos tool of the user's own. */
#include <stdint.h>
#include <stdio.h>

void kokkosp_begin_parallel_for(const char* label, uint32_t device, uint64_t* id) {
  printf("tool begins %s\n", label);
  *id = 7;
}

void kokkosp_end_parallel_for(uint64_t id) { printf("tool ends %d\n", (int)id); }

void kokkosp_finalize_library(void) { puts("tool is done"); }
