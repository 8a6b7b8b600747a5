// The image has one pixel less than the grid covers.
// expect: heap-buffer-overflow access=write size=4 space=device object-size=1532 offset=1532
//   thread=7,3,0 block=2,3,0 kernel=paint allocated=allocation launched=launch
#include "../../support.h"

__global__ void paint(float* image, int width) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  image[y * width + x] = x + y;  // <- here
}

int main() {
  const int width = 24, height = 16;
  float* image;
  CHECK(hipMalloc(&image, (width * height - 1) * sizeof(float)));  // <- allocation
  paint<<<dim3(3, 4), dim3(8, 4)>>>(image, width);  // <- launch
  waitForKernels();
  CHECK(hipFree(image));
}
