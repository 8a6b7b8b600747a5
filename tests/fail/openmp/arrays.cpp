// Overflows of the arrays of a thread and of a team.
// build: -fhipsan-driver=clang -fopenmp
// targets: emulator
// expect: stack-buffer-overflow at=local access=write name=local object-size=16 offset=16
// expect: stack-buffer-overflow at=passed callers=call name=lent object-size=16 offset=16
// expect: shared-buffer-overflow at=team access=write name=tile object-size=128 offset=128
// expect: shared-buffer-overflow at=allocated access=write name=row object-size=128 offset=128
#include <omp.h>

__attribute__((noinline)) void fill(int* array, int count) {
  for (int i = 0; i < count; ++i)
    array[i] = i;  // <- passed
}

int main(int one, char**) {
  int out[64];
#pragma omp target teams distribute parallel for map(from : out)
  for (int i = 0; i < 64; ++i) {
    int local[4];
    for (int k = 0; k < 4 + (i == 5) * one; ++k)
      local[k] = k * i;  // <- local
    out[i] = local[i % 4];
  }

#pragma omp target teams distribute parallel for map(from : out)
  for (int i = 0; i < 64; ++i) {
    int lent[4];
    fill(lent, 4 + (i == 5) * one);  // <- call
    out[i] = lent[i % 4];
  }

#pragma omp target teams num_teams(1) thread_limit(128) map(from : out)
  {
    int tile[32];
#pragma omp parallel for
    for (int i = 0; i < 32 + one; ++i)
      tile[i] = i;  // <- team
    out[0] = tile[one];
  }

#pragma omp target teams num_teams(1) thread_limit(128) map(from : out)
  {
    int row[32];
#pragma omp allocate(row) allocator(omp_pteam_mem_alloc)
#pragma omp parallel for
    for (int i = 0; i < 32 + one; ++i)
      row[i] = i;  // <- allocated
    out[0] = row[one];
  }
}
