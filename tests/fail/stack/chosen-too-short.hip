// A pointer is chosen among locals. Each index suits all choices but one, which only one thread makes.
// expect: stack-buffer-overflow at=past access=read name=pair offset=8 thread=1,0,0 count=1
// expect: stack-buffer-overflow at=before access=read name=row offset=-4 thread=2,0,0 count=1
// stdout: ok
#include "../../support.h"

__global__ void choose(int seed, int* out) {
  volatile int pair[2] = {seed, seed + 1}, row[8];
  for (int i = 0; i < 8; ++i) row[i] = 10 * seed + i;
  const int thread = threadIdx.x;
  const volatile int* near = thread == 1 ? &pair[1] : &row[1 + thread % 4];
  const volatile int* chosen = thread == 2 ? &row[0] : near;
  out[3 * thread] = chosen[0];
  out[3 * thread + 1] = chosen[1];  // <- past
  out[3 * thread + 2] = chosen[-1];  // <- before
}

int main() {
  DeviceArray<int> out(12);
  choose<<<1, 4>>>(5, out);
  EXPECT(out.read() == std::vector<int>({51, 52, 50, 6, 0, 5, 50, 51, 0, 54, 55, 53}));
  puts("ok");
}
