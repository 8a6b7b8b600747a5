// Makes launches, other calls and questions in a seeded order, and prints how many refused launches went unread.
#include <random>

#include "../../support.h"

__global__ void __launch_bounds__(64) idle() {}

int main() {
  int version, unread = 0, awaited = 0;
  CHECK(hipRuntimeGetVersion(&version));
  const bool successReplacesError = version < 70000000;
  const auto replace = [&] { unread += awaited, awaited = 0; };
  std::mt19937 random(14);
  for (int step = 0; step < 500; ++step) {
    switch (random() % 7) {
      case 0: idle<<<1, 65>>>(), ++awaited; break;
      case 1: idle<<<1, 1, 1 << 20>>>(), ++awaited; break;
      case 2: if (idle<<<1, 64>>>(), successReplacesError) replace(); break;
      case 3: if (hipDeviceSynchronize() == hipSuccess && successReplacesError) replace(); break;
      case 4: if (hipSetDevice(99) != hipSuccess) replace(); break;
      case 5: if (hipGetLastError() != hipSuccess) awaited = 0; break;
      case 6: if (hipPeekAtLastError() != hipSuccess) awaited = 0; break;
    }
  }
  printf("%d\n", unread + awaited);
}
