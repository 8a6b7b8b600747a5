// The last element of member arrays and rows in each kind of memory, also in a method that is not inlined.
#include "../../support.h"

struct State {
  int gaps[4];
  int rows[2][4];
  int count;

  __device__ __attribute__((noinline)) void push(int gap) { gaps[count++] = gap; }
};

__device__ State kept;

__global__ void decode(State* states, int last, int* out) {
  __shared__ State state;
  state.count = 0;
  for (int i = 0; i <= last; ++i) state.push(i);
  State local = states[0];
  local.gaps[last] = 10;
  kept.gaps[last] = 100;
  states[1].rows[last / 2][last] = 1000;
  atomicAdd(&states[1].gaps[last], 10000);
  *out = state.gaps[last] + local.gaps[3] + kept.gaps[3] + states[1].rows[1][3] + states[1].gaps[3];
}

int main() {
  DeviceArray<State> states(2);
  DeviceArray<int> out(1);
  decode<<<1, 1>>>(states, 3, out);
  EXPECT(out.read()[0] == 11113);
  puts("ok");
}
