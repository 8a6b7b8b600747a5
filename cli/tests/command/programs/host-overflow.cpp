// Overflows on the device, and with an argument on the host as well.
#include <cstdio>

extern "C" int ramp(int length);

int main(int count, char**) {
  int* last = new int[1];
  last[count - 1] = ramp(63);
  std::printf("last %d\n", *last);
  delete[] last;
}
