// Blocks from malloc and new have the size that was asked for, not that of their size class.
// expect: heap-buffer-overflow at=past access=write space=device-heap object-size=21 offset=21
//   thread=1,0,0 allocated=malloc
// expect: heap-buffer-overflow at=before access=read space=device-heap object-size=40 offset=-8
//   thread=0,0,0 allocated=new
#include "../../support.h"

__global__ void makeLabels(char** labels, int length) {
  char* label = static_cast<char*>(malloc(length + 1));  // <- malloc
  labels[threadIdx.x] = label;
  label[length + threadIdx.x] = 0;  // <- past
}

__global__ void makeHistory(double** history, int count) {
  *history = new double[count];  // <- new
}

__global__ void lookBack(double** history, int now, double* out) {
  const double* values = *history;
  *out = values[now - 1];  // <- before
}

int main() {
  DeviceArray<char*> labels(2);
  DeviceArray<double*> history(1);
  DeviceArray<double> out(1);
  makeLabels<<<1, 2>>>(labels, 20);
  makeHistory<<<1, 1>>>(history, 5);
  lookBack<<<1, 1>>>(history, 0, out);
  waitForKernels();
}
