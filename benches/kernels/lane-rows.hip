// A jagged array, whose rows each lane reaches by a pointer that it loads: once, once before a loop, and in each step.
#include "bench.h"

__global__ void pick(int n, const float* const* rows, const int2* places, float* out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = rows[places[i].x][places[i].y];
}

__global__ void sumRows(int n, const float* const* rows, const int* lengths, const int2* places, float* out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const float* row = rows[places[i].x];
  float sum = 0;
  for (int k = 0, length = lengths[places[i].x]; k < length; ++k) sum += row[k];
  out[i] = sum;
}

__global__ void sumBags(int bags, int bagSize, const float* const* rows, const int2* places, float* out) {
  int bag = blockIdx.x * blockDim.x + threadIdx.x;
  if (bag >= bags) return;
  float sum = 0;
  for (int k = 0; k < bagSize; ++k) {
    int2 place = places[k * bags + bag];
    sum += rows[place.x][place.y];
  }
  out[bag] = sum;
}

int main(int argc, char** argv) {
  Benchmark bench("lane-rows", argc, argv);
  const int rowCount = bench.size(100, 4096), bags = bench.size(250, 1 << 20), bagSize = 16, n = bags * bagSize;
  std::vector<std::vector<float>> hostRows;
  std::vector<int> hostLengths;
  for (int row = 0; row < rowCount; ++row) {
    hostLengths.push_back(24 + scramble(row) % 40);
    hostRows.push_back(randomFloats(hostLengths[row], row));
  }
  std::vector<int2> hostPlaces(n);
  for (int i = 0; i < n; ++i) {
    int row = scramble(i) % rowCount;
    hostPlaces[i] = make_int2(row, scramble(i + n) % hostLengths[row]);
  }
  Batch<float> rows(hostRows);
  Buffer<int> lengths(hostLengths);
  Buffer<int2> places(hostPlaces);
  Buffer<float> picked(n), rowSums(bags), bagSums(bags);

  bench.time([&] {
    pick<<<blocksFor(n, 256), 256>>>(n, rows, places, picked);
    sumRows<<<blocksFor(bags, 256), 256>>>(bags, rows, lengths, places, rowSums);
    sumBags<<<blocksFor(bags, 256), 256>>>(bags, bagSize, rows, places, bagSums);
  });

  std::vector<float> values = picked.read(), ofRows = rowSums.read(), ofBags = bagSums.read();
  for (int i = 0; i < n; ++i) EXPECT(values[i] == hostRows[hostPlaces[i].x][hostPlaces[i].y]);
  for (int bag : sampleIndices(bags)) {
    double ofRow = 0, ofBag = 0;
    for (float value : hostRows[hostPlaces[bag].x]) ofRow += value;
    for (int k = 0; k < bagSize; ++k) ofBag += values[k * bags + bag];
    EXPECT(isClose(ofRows[bag], ofRow) && isClose(ofBags[bag], ofBag));
  }
  bench.report();
}
