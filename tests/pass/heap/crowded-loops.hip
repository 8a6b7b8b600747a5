// A kernel that holds more scalars through a loop than there are registers: arguments that wait for its
// end, multiples of a stride, and conditions that all threads share. What is made anew must be the same.
#include "../../support.h"

constexpr int kThreads = 64, kOutputs = 14, kRows = 16, kRounds = 3;
constexpr int kValues = kRows * kThreads + kRounds;

struct Outputs {
  long* of[kOutputs];
  long scale[kOutputs];
};

__host__ __device__ inline void spread(const int* values, const int* picks, Outputs outputs, long stride, int rows, int rounds, int thread) {
#pragma unroll 1
  for (int pass = 0; pass < rounds; ++pass) {
    long sum = pass;
#pragma unroll 1
    for (int round = 0; round < rounds; ++round) {
#pragma unroll
      for (int row = 0; row < kRows; ++row)
        if (row < rows) sum = 3 * sum + values[row * stride + picks[row + round] + thread];
    }
#pragma unroll
    for (int i = 0; i < kOutputs; ++i) outputs.of[i][thread] += sum % 1000 * outputs.scale[i];
  }
}

__global__ void crowded(const int* values, const int* picks, Outputs outputs, long stride, int rows, int rounds) {
  spread(values, picks, outputs, stride, rows, rounds, threadIdx.x);
}

int main() {
  int *values, *picks;
  CHECK(hipMallocManaged(&values, kValues * sizeof(int)));
  CHECK(hipMallocManaged(&picks, (kRows + kRounds) * sizeof(int)));
  for (int i = 0; i < kValues; ++i) values[i] = i % 7;
  for (int i = 0; i < kRows + kRounds; ++i) picks[i] = i % kRounds;
  static long expected[kOutputs][kThreads];
  Outputs onDevice, onHost;
  for (int i = 0; i < kOutputs; ++i) {
    CHECK(hipMallocManaged(&onDevice.of[i], sizeof expected[i]));
    for (int thread = 0; thread < kThreads; ++thread) onDevice.of[i][thread] = 0;
    onHost.of[i] = expected[i];
    onHost.scale[i] = onDevice.scale[i] = 0x100000001L * (i + 2) + 7;
  }
  for (int rows : {5, 11}) {
    crowded<<<1, kThreads>>>(values, picks, onDevice, kThreads, rows, kRounds);
    CHECK(hipDeviceSynchronize());
    for (int thread = 0; thread < kThreads; ++thread) spread(values, picks, onHost, kThreads, rows, kRounds, thread);
  }
  for (int i = 0; i < kOutputs; ++i)
    for (int thread = 0; thread < kThreads; ++thread) EXPECT(onDevice.of[i][thread] == expected[i][thread]);
  puts("ok");
}
