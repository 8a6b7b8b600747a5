// Runs a generated body on memory that fits it exactly, or that is one element off at either end.
#include <algorithm>
#include <climits>
#include <cstring>

#include "../support.h"

constexpr int kThreads = 70;

// Stands in for the pointer on the host, to learn which elements a body touches.
struct Recorder {
  long position;
  long* least;
  long* most;

  int operator[](long index) const {
    *least = std::min(*least, position + index);
    *most = std::max(*most, position + index);
    return 0;
  }
  Recorder operator+(long distance) const { return {position + distance, least, most}; }
};

// `body` is the host's instance of what `kernel` runs.
template <typename Body, typename Kernel>
void launch(Body body, Kernel kernel, int count, int stride, bool inLds, const char* plant) {
  long least = LONG_MAX, most = LONG_MIN;
  // The shift keeps unsigned indices from wrapping.
  const int far = 10000;
  for (int t = 0; t < kThreads; ++t) body(Recorder{0, &least, &most}, t, count, stride, far);
  int shift = far - least - !strcmp(plant, "before");
  int size = most - least + 1 - !strcmp(plant, "after");
  DeviceArray<int> data(size), out(kThreads);
  kernel<<<1, kThreads, inLds ? size * sizeof(int) : 0>>>(data, count, stride, shift, out);
  waitForKernels();
}
