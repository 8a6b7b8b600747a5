// All lanes add to the second member of one pair, and store it whole. They store the same, and all but one addition is lost.
// targets: amd
// run: --check race
// expect: data-race other=here thread=0,0,0 other-thread=1,0,0 message=Lanes
#include "../../support.h"

struct alignas(8) Tally {
  float scale;
  float count;
};

__global__ void count(Tally* tally, float scale) {
#define COUNT(it) ((it).scale = scale, (it).count += 1)
  COUNT(*tally);  // <- here
}

int main() {
  count<<<1, 32>>>(DeviceArray<Tally>(1), 2);
  waitForKernels();
}
