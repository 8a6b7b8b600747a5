// One element too many, of a member array in each kind of memory. Each lands in the next member.
// expect: shared-buffer-overflow at=shared access=write name=state.gaps[4] object-size=16 offset=16
// expect: stack-buffer-overflow at=local access=read name=local.gaps[4] offset=16
// expect: global-buffer-overflow at=global access=write name=kept.gaps[4] offset=16
// expect: heap-buffer-overflow at=allocated access=atomic name=states[].gaps[4] offset=16
#include "../../support.h"

struct State {
  int gaps[4];
  int values[4];
};

__device__ State kept;

__global__ void decode(State* states, int last, int* out) {
  __shared__ State state;
  state.values[0] = 0;
  state.gaps[last] = 1;  // <- shared
  __syncthreads();
  State local = states[0];
  out[0] = local.gaps[last] + state.values[0];  // <- local
  kept.gaps[last] = 2;  // <- global
  atomicAdd(&states[1].gaps[last], 1);  // <- allocated
}

int main() {
  DeviceArray<State> states(2);
  DeviceArray<int> out(1);
  decode<<<1, 1>>>(states, 4, out);
  waitForKernels();
}
