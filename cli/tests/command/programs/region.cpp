// Doubles as many elements as the first argument says, of 64 that are mapped.
#include <stdio.h>
#include <stdlib.h>

int main(int count, char** arguments) {
  int n = atoi(arguments[1]), offloads = count < 3, y[128] = {1};
#pragma omp target teams distribute parallel for map(y[:64]) if (offloads)
  for (int i = 0; i < n; ++i)
    y[i] *= 2;
  printf("%d\n", y[0]);
}
