// rocPRIM's algorithms whose blocks look back at each other's flags, by way of rocThrust.
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/unique.h>

#include "../../../../tests/support.h"

int main() {
  constexpr int N = 30'000;
  std::vector<int> runs = sequence(N);
  for (int& key : runs) key /= 10;
  thrust::device_vector<int> keys(runs), unique(N), sums(N);
  thrust::reduce_by_key(keys.begin(), keys.end(), keys.begin(), unique.begin(), sums.begin());
  EXPECT(sums[7] == 70);
  EXPECT(thrust::unique(keys.begin(), keys.end()) - keys.begin() == N / 10 && keys[N / 10 - 1] == N / 10 - 1);
  puts("ok");
}
