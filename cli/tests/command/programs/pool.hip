// Cuts as many blocks from one allocation as its first argument says. With a second, it marks them.
#include <hip/hip_runtime.h>
#include <hipsan.h>

__global__ void store(char* block) { *block = 1; }

int main(int argc, char** argv) {
  char* pool;
  if (hipMalloc(&pool, 2 << 20)) return 3;
  for (int round = 0; round < 3; ++round)
    for (int i = 1; i <= atoi(argv[1]); ++i) {
      if (argc > 2 && round == 0) hipsan_mark_allocated(pool + 1024 * i, 1000, 1024);
      store<<<1, 1>>>(pool + 1024 * i);
    }
  return hipDeviceSynchronize();
}
