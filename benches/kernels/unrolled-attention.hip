// Flash attention for a few queries, as inference engines write it: strides in bytes, and every loop over a head
// unrolled. The keys are split among blocks, whose parts a short kernel combines.
#include "bench.h"
#include "bfloat.h"
#include "lanes.h"

constexpr int kParts = 2;

// In bytes.
struct Strides {
  int row, head;
};

// One thread for each element of a head. The grid is parts by heads.
template <int kHead, int kQueries>
__global__ void __launch_bounds__(kHead, 1)
    attend(const char* __restrict__ q, const char* __restrict__ k, const char* __restrict__ v,
           const Bfloat* __restrict__ mask, float* __restrict__ parts, float2* __restrict__ weights, float scale,
           int keys, Strides ofQuery, Strides ofKey) {
  constexpr int kGroups = kHead / kLanes, kPairs = kHead / 2 / kLanes;
  __shared__ float scores[kQueries * kHead], shared[kQueries][kLanes];
  const int lane = threadIdx.x, group = threadIdx.y, thread = group * kLanes + lane;
  q += ofQuery.head * blockIdx.y;
  k += ofKey.head * blockIdx.y;
  v += ofKey.head * blockIdx.y;

  float2 query[kQueries][kPairs];
  float largest[kQueries], total[kQueries] = {}, out[kQueries] = {};
#pragma unroll
  for (int j = 0; j < kQueries; ++j) {
    largest[j] = -1e30f;
    if (group == 0) shared[j][lane] = -1e30f;
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) {
      float2 value = reinterpret_cast<const float2*>(q + j * ofQuery.row)[pair * kLanes + lane];
      query[j][pair] = make_float2(value.x * scale, value.y * scale);
    }
  }
  __syncthreads();

  for (int first = blockIdx.x * kHead; first < keys; first += kParts * kHead) {
    float raised[kQueries];
#pragma unroll
    for (int j = 0; j < kQueries; ++j) raised[j] = largest[j];
#pragma unroll
    for (int base = 0; base < kHead; base += kGroups) {
      const int key = base + group;
      const Bfloat2* row = reinterpret_cast<const Bfloat2*>(k + (first + key) * ofKey.row);
#pragma unroll
      for (int j = 0; j < kQueries; ++j) {
        float sum = 0;
#pragma unroll
        for (int pair = 0; pair < kPairs; ++pair) {
          Bfloat2 value = row[pair * kLanes + lane];
          sum += value.x * query[j][pair].x + value.y * query[j][pair].y;
        }
        sum = sumOfLanes(sum) + mask[j * keys + first + key];
        raised[j] = fmaxf(raised[j], sum);
        if (lane == 0) scores[j * kHead + key] = sum;
      }
    }
#pragma unroll
    for (int j = 0; j < kQueries; ++j)
      if (lane == 0) shared[j][group] = raised[j];
    __syncthreads();
#pragma unroll
    for (int j = 0; j < kQueries; ++j) {
      const float now = largestOfLanes(shared[j][lane]), rescale = expf(largest[j] - now);
      const float weight = expf(scores[j * kHead + thread] - now);
      largest[j] = now;
      total[j] = total[j] * rescale + weight;
      scores[j * kHead + thread] = weight;
      out[j] *= rescale;
    }
    __syncthreads();
#pragma unroll
    for (int key = 0; key < kHead; ++key) {
      const float value = reinterpret_cast<const Bfloat*>(v + (first + key) * ofKey.row)[thread];
#pragma unroll
      for (int j = 0; j < kQueries; ++j) out[j] += value * scores[j * kHead + key];
    }
    __syncthreads();
  }

#pragma unroll
  for (int j = 0; j < kQueries; ++j) {
    total[j] = sumOfLanes(total[j]);
    if (lane == 0) shared[j][group] = total[j];
  }
  __syncthreads();
#pragma unroll
  for (int j = 0; j < kQueries; ++j) {
    const int part = (blockIdx.y * kQueries + j) * kParts + blockIdx.x;
    const float sum = sumOfLanes(lane < kGroups ? shared[j][lane] : 0);
    parts[part * kHead + thread] = out[j];
    if (thread == 0) weights[part] = make_float2(largest[j], sum);
  }
}

template <int kHead>
__global__ void __launch_bounds__(kHead, 1)
    combine(const float* __restrict__ parts, const float2* __restrict__ weights, float* __restrict__ out) {
  parts += blockIdx.x * kParts * kHead;
  weights += blockIdx.x * kParts;
  float largest = weights[0].x, sum = 0, total = 0;
#pragma unroll
  for (int part = 1; part < kParts; ++part) largest = fmaxf(largest, weights[part].x);
#pragma unroll
  for (int part = 0; part < kParts; ++part) {
    const float rescale = expf(weights[part].x - largest);
    sum += rescale * parts[part * kHead + threadIdx.x];
    total += rescale * weights[part].y;
  }
  out[blockIdx.x * kHead + threadIdx.x] = sum / total;
}

std::vector<Bfloat> randomBfloats(size_t count, unsigned seed) {
  std::vector<Bfloat> values;
  for (float value : randomFloats(count, seed)) values.push_back(Bfloat::from(2 * value - 1));
  return values;
}

template <int kHead, int kQueries>
struct Problem {
  static constexpr float kScale = 0.5f;
  int heads, keys;
  std::vector<float> hostQ = randomFloats(heads * kQueries * kHead, 1);
  std::vector<Bfloat> hostK = randomBfloats(heads * keys * kHead, 2), hostV = randomBfloats(heads * keys * kHead, 3);
  std::vector<Bfloat> hostMask = randomBfloats(kQueries * keys, 4);
  Buffer<float> q{hostQ}, parts{hostQ.size() * kParts}, out{hostQ.size()};
  Buffer<Bfloat> k{hostK}, v{hostV}, mask{hostMask};
  Buffer<float2> weights{size_t(heads) * kQueries * kParts};

  void launch() {
    auto bytes = [](const void* data) { return static_cast<const char*>(data); };
    attend<kHead, kQueries><<<dim3(kParts, heads), dim3(kLanes, kHead / kLanes)>>>(
        bytes(q), bytes(k), bytes(v), mask, parts, weights, kScale, keys, {4 * kHead, 4 * kHead * kQueries},
        {2 * kHead, 2 * kHead * keys});
    combine<kHead><<<heads * kQueries, kHead>>>(parts, weights, out);
  }

  void check() {
    std::vector<float> result = out.read();
    for (int query : sampleIndices(heads * kQueries, 4)) {
      double total = 0, sums[kHead] = {};
      for (int key = 0; key < keys; ++key) {
        int row = (query / kQueries * keys + key) * kHead;
        double score = hostMask[query % kQueries * keys + key];
        for (int i = 0; i < kHead; ++i) score += kScale * hostQ[query * kHead + i] * hostK[row + i];
        total += std::exp(score);
        for (int i = 0; i < kHead; ++i) sums[i] += std::exp(score) * hostV[row + i];
      }
      for (int i = 0; i < kHead; ++i) EXPECT(isClose(result[query * kHead + i], sums[i] / total));
    }
  }
};

int main(int argc, char** argv) {
  Benchmark bench("unrolled-attention", argc, argv);
  Problem<128, 2> problem{bench.size(2, 512), bench.size(512, 2048)};
  bench.time([&] { problem.launch(); });
  problem.check();
  bench.report();
}
