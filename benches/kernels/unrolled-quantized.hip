// Weights of 4 bits times activations of 8, in blocks of 32 with a scale each: for a few vectors, for many through
// tiles in shared memory, and the weights unpacked.
#include "bench.h"
#include "bfloat.h"
#include "lanes.h"

constexpr int kBlock = 32;

// Value i is the low half of byte i, and value i + 16 the high half, each less 8.
struct Weights {
  Bfloat scale;
  unsigned short nibbles[kBlock / 4];

  __device__ int word(int index) const { return nibbles[2 * index] | nibbles[2 * index + 1] << 16; }
  float at(int i) const { return scale * (int(nibbles[i % 16 / 2] >> (i % 2 * 8 + i / 16 * 4) & 15) - 8); }
};

struct Activations {
  float scale, sum;
  int words[kBlock / 4];

  float at(int i) const { return scale * static_cast<signed char>(words[i / 4] >> i % 4 * 8); }
};

__device__ inline int dotOfBytes(int a, int b, int sum) {
#if defined(__AMDGCN__) && __has_builtin(__builtin_amdgcn_sudot4)
  return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);
#elif defined(__AMDGCN__) && __has_builtin(__builtin_amdgcn_sdot4)
  return __builtin_amdgcn_sdot4(a, b, sum, false);
#elif defined(__CUDA_ARCH__)
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
#else
  for (int shift = 0; shift < 32; shift += 8) sum += static_cast<signed char>(a >> shift) * static_cast<signed char>(b >> shift);
  return sum;
#endif
}

// Two lanes share a block of weights.
template <int kVectors, int kRows, int kGroups>
__global__ void __launch_bounds__(kGroups* kLanes, 1)
    timesVectors(const void* __restrict__ matrix, const void* __restrict__ vectors, float* __restrict__ out, int blocks,
                 int rows) {
  __shared__ float partial[kGroups - 1][kVectors][kRows][kLanes];
  const Weights* x = static_cast<const Weights*>(matrix);
  const Activations* y = static_cast<const Activations*>(vectors);
  const int thread = threadIdx.y * kLanes + threadIdx.x, firstRow = blockIdx.x * kRows, firstWord = thread % 2 * 2;
  float sums[kVectors][kRows] = {};
  for (int block = thread / 2; block < blocks; block += kGroups * kLanes / 2) {
#pragma unroll
    for (int j = 0; j < kVectors; ++j) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        const Weights& weights = x[(firstRow + i) * blocks + block];
        const Activations& activations = y[j * blocks + block];
        int dot = 0;
#pragma unroll
        for (int word = 0; word < 2; ++word) {
          const int packed = weights.word(firstWord + word);
          dot = dotOfBytes(packed & 0x0f0f0f0f, activations.words[firstWord + word], dot);
          dot = dotOfBytes(packed >> 4 & 0x0f0f0f0f, activations.words[firstWord + word + 4], dot);
        }
        sums[j][i] += weights.scale * (dot * activations.scale - 4 * activations.sum);
      }
    }
  }
  if (threadIdx.y > 0) {
#pragma unroll
    for (int j = 0; j < kVectors; ++j)
#pragma unroll
      for (int i = 0; i < kRows; ++i) partial[threadIdx.y - 1][j][i][threadIdx.x] = sums[j][i];
  }
  __syncthreads();
  if (threadIdx.y > 0) return;
#pragma unroll
  for (int j = 0; j < kVectors; ++j) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
#pragma unroll
      for (int group = 0; group < kGroups - 1; ++group) sums[j][i] += partial[group][j][i][threadIdx.x];
      sums[j][i] = sumOfLanes(sums[j][i]);
    }
    if (threadIdx.x < kRows) out[j * rows + firstRow + threadIdx.x] = sums[j][threadIdx.x];
  }
}

// A tile has kRows rows, kColumns vectors and four blocks of each.
template <int kRows, int kColumns>
struct Tiles {
  static constexpr int kDepth = 4, kRowWords = 4 * kDepth + 1, kWordsOfActivations = sizeof(Activations) / 4;
  static constexpr int kColumnWords = kDepth * kWordsOfActivations;
  static constexpr int kBytes = 4 * (kRows * (kRowWords + kDepth) + kColumns * kColumnWords);
};

template <int kRows, int kColumns, int kGroups>
__global__ void __launch_bounds__(kGroups* kLanes, 2)
    timesMatrix(const Weights* __restrict__ x, const int* __restrict__ y, float* __restrict__ out, int blocks, int rows) {
  using Tile = Tiles<kRows, kColumns>;
  constexpr int kThreads = kGroups * kLanes;
  extern __shared__ int memory[];
  int *tileY = memory, *tileX = tileY + kColumns * Tile::kColumnWords;
  float* scales = reinterpret_cast<float*>(tileX + kRows * Tile::kRowWords);
  const int thread = threadIdx.y * kLanes + threadIdx.x;
  x += blockIdx.x * kRows * blocks;
  y += blockIdx.y * kColumns * blocks * Tile::kWordsOfActivations;
  float sums[kColumns / kGroups][kRows / kLanes] = {};

  for (int first = 0; first < blocks; first += Tile::kDepth) {
#pragma unroll
    for (int base = 0; base < kRows; base += kThreads / 16) {
      const int row = base + thread / 16, word = thread % 16;
      tileX[row * Tile::kRowWords + word] = x[row * blocks + first + word / 4].word(word % 4);
    }
#pragma unroll
    for (int base = 0; base < kRows; base += kThreads / Tile::kDepth) {
      const int row = base + thread / Tile::kDepth, block = thread % Tile::kDepth;
      scales[row * Tile::kDepth + block] = x[row * blocks + first + block].scale;
    }
#pragma unroll
    for (int base = 0; base < kColumns * Tile::kColumnWords; base += kThreads) {
      const int column = (base + thread) / Tile::kColumnWords, word = (base + thread) % Tile::kColumnWords;
      tileY[base + thread] = y[(column * blocks + first) * Tile::kWordsOfActivations + word];
    }
    __syncthreads();
#pragma unroll 1
    for (int block = 0; block < Tile::kDepth; ++block) {
#pragma unroll
      for (int j = 0; j < kColumns / kGroups; ++j) {
        const Activations& activations = reinterpret_cast<Activations*>(tileY)[(j * kGroups + threadIdx.y) * Tile::kDepth + block];
#pragma unroll
        for (int i = 0; i < kRows / kLanes; ++i) {
          const int row = i * kLanes + threadIdx.x;
          int dot = 0;
#pragma unroll
          for (int word = 0; word < 4; ++word) {
            const int packed = tileX[row * Tile::kRowWords + 4 * block + word];
            dot = dotOfBytes(packed & 0x0f0f0f0f, activations.words[word], dot);
            dot = dotOfBytes(packed >> 4 & 0x0f0f0f0f, activations.words[word + 4], dot);
          }
          sums[j][i] += scales[row * Tile::kDepth + block] * (dot * activations.scale - 8 * activations.sum);
        }
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int j = 0; j < kColumns / kGroups; ++j)
#pragma unroll
    for (int i = 0; i < kRows / kLanes; ++i)
      out[(blockIdx.y * kColumns + j * kGroups + threadIdx.y) * rows + blockIdx.x * kRows + i * kLanes + threadIdx.x] = sums[j][i];
}

__global__ void unpack(const void* __restrict__ matrix, float* __restrict__ out, long blocks) {
  const long block = (long(blockIdx.x) * blockDim.x + threadIdx.x) / 4;
  if (block >= blocks) return;
  const Weights& weights = static_cast<const Weights*>(matrix)[block];
  const int packed = weights.word(threadIdx.x % 4);
  float* values = out + block * kBlock + threadIdx.x % 4 * 4;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    values[i] = weights.scale * ((packed >> 8 * i & 15) - 8);
    values[i + 16] = weights.scale * ((packed >> (8 * i + 4) & 15) - 8);
  }
}

int main(int argc, char** argv) {
  Benchmark bench("unrolled-quantized", argc, argv);
  constexpr int kVectors = 8, kTileRows = 128, kTileColumns = 64, kGroups = 8;
  const int rows = bench.size(kTileRows, 16384), columns = bench.size(kTileColumns, 512), blocks = 128;
  const int vectorRows = bench.size(8, rows), unpacked = bench.size(500, rows * blocks);
  std::vector<Weights> hostX(rows * blocks);
  std::vector<Activations> hostY(columns * blocks);
  unsigned seed = 0;
  for (Weights& weights : hostX) {
    weights.scale = Bfloat::from((1 + scramble(++seed) % 16) / 64.0f);
    for (unsigned short& nibbles : weights.nibbles) nibbles = scramble(++seed);
  }
  for (Activations& activations : hostY) {
    activations.scale = (1 + scramble(++seed) % 16) / 1024.0f;
    for (int& word : activations.words) word = scramble(++seed);
    for (int i = 0; i < kBlock; ++i) activations.sum += activations.at(i);
  }
  Buffer<Weights> x(hostX);
  Buffer<Activations> y(hostY);
  Buffer<float> few(kVectors * vectorRows), many(columns * rows), floats(unpacked * kBlock);

  bench.time([&] {
    timesVectors<kVectors, 2, 2><<<vectorRows / 2, dim3(kLanes, 2)>>>(x, y, few, blocks, vectorRows);
    constexpr int kBytes = Tiles<kTileRows, kTileColumns>::kBytes;
    timesMatrix<kTileRows, kTileColumns, kGroups><<<dim3(rows / kTileRows, columns / kTileColumns), dim3(kLanes, kGroups), kBytes>>>(
        x, reinterpret_cast<const int*>(y + 0), many, blocks, rows);
    unpack<<<blocksFor(4 * unpacked, 256), 256>>>(x, floats, unpacked);
  });

  auto product = [&](int row, int column) {
    double sum = 0;
    for (int i = 0; i < blocks * kBlock; ++i)
      sum += hostX[row * blocks + i / kBlock].at(i % kBlock) * hostY[column * blocks + i / kBlock].at(i % kBlock);
    return sum;
  };
  std::vector<float> result = few.read();
  for (int i : sampleIndices(result.size())) EXPECT(isClose(result[i], product(i % vectorRows, i / vectorRows), 1e-3));
  result = many.read();
  for (int i : sampleIndices(result.size())) EXPECT(isClose(result[i], product(i % rows, i / rows), 1e-3));
  result = floats.read();
  for (int i : sampleIndices(result.size(), 5000)) EXPECT(result[i] == hostX[i / kBlock].at(i % kBlock));
  bench.report();
}
