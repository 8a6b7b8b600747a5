// An assertion fails in one iteration of a region.
// build: -fhipsan-driver=clang -fopenmp
// targets: emulator
// expect: assertion-failure thread=10,0,0 block=1,0,0 message="i != 41 + one"
#include <cassert>

int main(int one, char**) {
#pragma omp target teams distribute parallel for num_teams(4) thread_limit(32)
  for (int i = 0; i < 128; ++i)
    assert(i != 41 + one);  // <- here
}
