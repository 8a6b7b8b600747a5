// Tensors passed by value as PyTorch does: a strided sum of three, and an optimiser's step over a list of many.
//
// pointers: addStrided 3
#include "bench.h"

constexpr int kTensors = 24, kMostBlocks = 320, kThreads = 256;

struct Operands {
  char* data[3];
  unsigned columns;
  // In bytes, for each operand: of a column, and of a row.
  unsigned strides[3][2];
};

__global__ void addStrided(unsigned n, Operands operands) {
  unsigned i = blockIdx.x * kThreads + threadIdx.x;
  if (i >= n) return;
  unsigned row = i / operands.columns, column = i % operands.columns;
  auto at = [&](int operand) -> float& {
    unsigned offset = column * operands.strides[operand][0] + row * operands.strides[operand][1];
    return *reinterpret_cast<float*>(operands.data[operand] + offset);
  };
  at(0) = at(1) + at(2);
}

struct TensorList {
  float* weights[kTensors];
  const float* gradients[kTensors];
  int sizes[kTensors];
  unsigned char blockToTensor[kMostBlocks];
  int blockToChunk[kMostBlocks];
};

__global__ void descend(int chunkSize, TensorList list, float rate, float decay) {
  const int tensor = list.blockToTensor[blockIdx.x], start = list.blockToChunk[blockIdx.x] * chunkSize;
  float* weights = list.weights[tensor] + start;
  const float* gradients = list.gradients[tensor] + start;
  const int count = min(list.sizes[tensor] - start, chunkSize);
  for (int i = threadIdx.x; i < count; i += kThreads) weights[i] -= rate * (gradients[i] + decay * weights[i]);
}

int main(int argc, char** argv) {
  Benchmark bench("struct-tensors", argc, argv);
  const unsigned rows = bench.size(50, 4096), columns = bench.size(100, 4000);
  std::vector<float> hostMatrix = randomFloats(rows * columns, 1), hostBias = randomFloats(columns, 2);
  Buffer<float> sum(rows * columns), matrix(hostMatrix), bias(hostBias);
  auto bytes = [](float* data) { return reinterpret_cast<char*>(data); };
  Operands operands = {{bytes(sum), bytes(matrix), bytes(bias)}, columns, {{4, 4 * columns}, {4, 4 * columns}, {4, 0}}};

  const int tensors = bench.size(3, kTensors), size = bench.size(7000, 800000), chunkSize = bench.size(4096, 65536);
  auto hostWeights = randomBatch(tensors, size, 1), hostGradients = randomBatch(tensors, size, 2);
  Batch<float> weights(hostWeights), gradients(hostGradients);
  TensorList list = {};
  int blocks = 0;
  for (int tensor = 0; tensor < tensors; ++tensor) {
    list.weights[tensor] = weights[tensor];
    list.gradients[tensor] = gradients[tensor];
    list.sizes[tensor] = size;
    for (int chunk = 0; chunk < blocksFor(size, chunkSize); ++chunk, ++blocks) {
      list.blockToTensor[blocks] = tensor;
      list.blockToChunk[blocks] = chunk;
    }
  }

  bench.time(
      [&] {
        for (int tensor = 0; tensor < tensors; ++tensor) weights[tensor].write(hostWeights[tensor]);
      },
      [&] {
        addStrided<<<blocksFor(rows * columns, kThreads), kThreads>>>(rows * columns, operands);
        descend<<<blocks, kThreads>>>(chunkSize, list, 0.1f, 0.01f);
      });

  std::vector<float> result = sum.read();
  for (unsigned i = 0; i < rows * columns; ++i) EXPECT(result[i] == hostMatrix[i] + hostBias[i % columns]);
  for (int tensor = 0; tensor < tensors; ++tensor) {
    result = weights[tensor].read();
    for (int i = 0; i < size; ++i)
      EXPECT(isClose(result[i], 0.999 * hostWeights[tensor][i] - 0.1 * hostGradients[tensor][i]));
  }
  bench.report();
}
