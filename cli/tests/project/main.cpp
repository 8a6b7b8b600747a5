#include <cstdio>
#include <cstdlib>

#include "ramp.h"

int main(int, char** argv) {
  int length = std::atoi(argv[1]);
  if (length > 0) std::printf("last %d\n", ramp(length));
}
