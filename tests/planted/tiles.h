// Runs the kernels that tiles.rs generates.
#pragma once

#include "../support.h"

inline void printTotal(void (*kernel)(int*), int threads) {
  DeviceArray<int> total(1);
  kernel<<<1, threads>>>(total);
  printf("%d\n", total.read()[0]);
}
