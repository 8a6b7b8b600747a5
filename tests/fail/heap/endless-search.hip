// The string has no terminator of the kind that is searched for, and a skipped load is never one.
// expect: heap-buffer-overflow access=read object-size=8 offset=8 thread=0,0,0
#include "../../support.h"

__global__ void lineLength(const char* text, int* length) {
  const char* end = text;
  while (*end != '\n') ++end;  // <- here
  *length = end - text;
}

int main() {
  DeviceArray<char> text(std::vector<char>(8, 'a'));
  DeviceArray<int> length(1);
  lineLength<<<1, 1>>>(text, length);
  waitForKernels();
  return 3;
}
