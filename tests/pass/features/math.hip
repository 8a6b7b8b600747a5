// The device's math library agrees with the host's, within the errors that OpenCL allows and AMD's library documents.
// targets: amd
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "../../support.h"

// Name, allowed error in units in the last place, arguments. The library's own formula for tgammaf
// misses its bound below zero, and overflows below -31.
#define FUNCTIONS(X)                                                                                       \
  X(sin, 4, a) X(cos, 4, a) X(tan, 5, a) X(asin, 4, a) X(acos, 4, a) X(atan, 5, a) X(atan2, 6, a, b)       \
  X(sinh, 4, a) X(cosh, 4, a) X(tanh, 5, a) X(asinh, 4, a) X(acosh, 4, a) X(atanh, 5, a)                   \
  X(exp, 3, a) X(exp2, 3, a) X(expm1, 3, a) X(log, 3, a) X(log2, 3, a) X(log10, 3, a) X(log1p, 2, a)       \
  X(pow, 16, a, b) X(sqrt, 0.5, a) X(cbrt, 2, a) X(hypot, 4, a, b) X(erf, 16, a) X(erfc, 16, a)            \
  X(round, 0, a) X(logb, 0, a) X(fmod, 0, a, b) X(remainder, 0, a, b) X(fmin, 0, a, b) X(fdim, 0.5, a, b)  \
  X(tgamma, 16, std::fabs(a))

constexpr int count = 2048;

__host__ __device__ int partner(int i) { return (7 * i + 1) % count; }

template <typename T>
__global__ void evaluate(const T* inputs, T* results) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, row = 0;
  T a = inputs[i], b = inputs[partner(i)];
#define EVALUATE(name, allowed, ...) results[row++ * count + i] = std::name(__VA_ARGS__);
  FUNCTIONS(EVALUATE)
}

// Half are any bit pattern, and half are near 1, where most functions have their domain.
template <typename T>
std::vector<T> makeInputs() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> inputs = {0, -T(0), 1, -1, Limits::infinity(), Limits::max(), 77 * Limits::denorm_min()};
  std::mt19937_64 random(1);
  while (inputs.size() < count) {
    uint64_t bits = random();
    T value = std::ldexp(double(int64_t(bits)), int(random() % 10) - 66);
    if (random() % 2) memcpy(&value, &bits, sizeof value);
    inputs.push_back(std::isnan(value) ? Limits::quiet_NaN() : value);
  }
  return inputs;
}

template <typename T>
bool agrees(T result, long double exact, double allowed) {
  T rounded = exact, size = std::fabs(rounded);
  if (result == rounded || (std::isnan(result) && std::isnan(rounded))) return true;
  T unit = std::nextafter(size, std::numeric_limits<T>::infinity()) - size;
  return std::fabs(result - exact) <= allowed * unit;
}

template <typename T>
int countErrors() {
#define ONE(...) +1
  std::vector<T> inputs = makeInputs<T>();
  DeviceArray<T> onDevice(inputs), outputs((FUNCTIONS(ONE)) * count);
  evaluate<T><<<count / 256, 256>>>(onDevice, outputs);
  std::vector<T> results = outputs.read();

  int errors = 0;
  for (int i = 0; i < count; ++i) {
    long double a = inputs[i], b = inputs[partner(i)];
    int row = 0;
#define COMPARE(name, allowed, ...)                                                                   \
  if (T result = results[row++ * count + i]; !agrees(result, std::name(__VA_ARGS__), allowed)) {      \
    printf(#name " of %La and %La in %zu bytes gave %a\n", a, b, sizeof(T), double(result));          \
    ++errors;                                                                                         \
  }
    FUNCTIONS(COMPARE)
  }
  return errors;
}

int main() {
  EXPECT(countErrors<float>() + countErrors<double>() == 0);
  puts("ok");
}
