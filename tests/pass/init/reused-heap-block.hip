// A heap block of several pages, with single bytes written on each, is freed and handed out again.
// targets: amd
// run: --check init
#include "../../support.h"

constexpr size_t kBytes = 12 << 20;

__global__ void useBlock(char** block, int* sum) {
  volatile char* bytes = *block = static_cast<char*>(malloc(kBytes));
  for (size_t at = 1; at < 20'000; at += 1000) bytes[at] = 1;
  *sum += bytes[5001];
  free(*block);
}

int main() {
  DeviceArray<char*> block(1);
  DeviceArray<int> sum(1);
  // The first five fill the heap's quarantine.
  for (int round = 0; round < 8; ++round) useBlock<<<1, 1>>>(block, sum);
  EXPECT(sum.read()[0] == 8);
  puts("ok");
}
