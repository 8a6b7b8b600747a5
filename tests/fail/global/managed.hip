// A __managed__ variable is a global too, though the HIP runtime allocates it.
// targets: amd
// expect: global-buffer-overflow access=write name=scores object-size=44 offset=44 thread=11,0,0 declared=scores
#include "../../support.h"

__managed__ int scores[11];  // <- scores

__global__ void score() {
  scores[threadIdx.x] = 1;  // <- here
}

int main() {
  score<<<1, 12>>>();
  waitForKernels();
}
