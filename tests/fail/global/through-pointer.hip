// A global keeps its name when its address travels through memory or through the host.
// expect: global-buffer-overflow at=loaded access=write name=palette object-size=18 offset=18
//   thread=9,0,0 declared=palette
// expect: global-buffer-overflow at=argument access=read name=palette object-size=18 offset=18
//   thread=9,0,0 declared=palette
#include "../../support.h"

__device__ short palette[9];  // <- palette

__global__ void publish(short** slot) { *slot = palette; }

__global__ void recolor(short** slot) {
  short* colors = *slot;
  colors[threadIdx.x] = 255;  // <- loaded
}

__global__ void lookUp(const short* colors, int* out) {
  out[threadIdx.x] = colors[threadIdx.x];  // <- argument
}

int main() {
  DeviceArray<short*> slot(1);
  DeviceArray<int> out(10);
  publish<<<1, 1>>>(slot);
  recolor<<<1, 10>>>(slot);
  void* colors;
  CHECK(hipGetSymbolAddress(&colors, HIP_SYMBOL(palette)));
  lookUp<<<1, 10>>>(static_cast<short*>(colors), out);
  waitForKernels();
}
