// A sum with no reduction clause, a missing barrier, and a read of memory that was only allocated.
// build: -fhipsan-driver=clang -fopenmp
// targets: emulator
// run: --check race,init
// expect: data-race at=sum name=total
// expect: data-race at=own other=neighbour name=tile
// expect: uninitialized-read at=undefined
#include <omp.h>

int main(int one, char**) {
  int total = 0, in[256] = {}, out[256];
#pragma omp target teams distribute parallel for map(total) num_teams(2) thread_limit(1)
  for (int i = 0; i < 2; ++i)
    total += i + one;  // <- sum

#pragma omp target teams num_teams(1) thread_limit(256) map(from : out)
  {
    int tile[128];
#pragma omp parallel num_threads(128)
    {
      int t = omp_get_thread_num();
      tile[t] = t;             // <- own
      out[t] = tile[127 - t];  // <- neighbour
    }
  }

#pragma omp target map(alloc : in) map(from : out)
  out[in[one] & 1] = 1;  // <- undefined
}
