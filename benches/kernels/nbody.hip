// Gravity between all pairs of bodies, tiled through shared memory: mostly arithmetic.
#include "bench.h"

constexpr int kThreads = 128;
constexpr float kSoftening = 0.01f;

// A body's w is its mass.
__global__ void accelerate(int n, const float4* bodies, float4* accelerations) {
  __shared__ float4 tile[kThreads];
  int i = blockIdx.x * kThreads + threadIdx.x;
  float4 self = bodies[min(i, n - 1)];
  float ax = 0, ay = 0, az = 0;
  for (int base = 0; base < n; base += kThreads) {
    int count = min(kThreads, n - base);
    if (threadIdx.x < count) tile[threadIdx.x] = bodies[base + threadIdx.x];
    __syncthreads();
    for (int j = 0; j < count; ++j) {
      float4 other = tile[j];
      float dx = other.x - self.x, dy = other.y - self.y, dz = other.z - self.z;
      float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + kSoftening);
      float pull = other.w * inverse * inverse * inverse;
      ax += dx * pull;
      ay += dy * pull;
      az += dz * pull;
    }
    __syncthreads();
  }
  if (i < n) accelerations[i] = make_float4(ax, ay, az, 0);
}

int main(int argc, char** argv) {
  Benchmark bench("nbody", argc, argv);
  const int n = bench.size(300, 50000);
  std::vector<float> random = randomFloats(4 * n, 1);
  std::vector<float4> hostBodies(n);
  for (int i = 0; i < n; ++i)
    hostBodies[i] = make_float4(random[4 * i], random[4 * i + 1], random[4 * i + 2], random[4 * i + 3] / n);
  Buffer<float4> bodies(hostBodies), accelerations(n);

  bench.time([&] { accelerate<<<blocksFor(n, kThreads), kThreads>>>(n, bodies, accelerations); });

  std::vector<float4> result = accelerations.read();
  for (int i : sampleIndices(n)) {
    double ax = 0, ay = 0, az = 0;
    for (const float4& other : hostBodies) {
      double dx = other.x - hostBodies[i].x, dy = other.y - hostBodies[i].y, dz = other.z - hostBodies[i].z;
      double squared = dx * dx + dy * dy + dz * dz + kSoftening;
      double pull = other.w / (squared * std::sqrt(squared));
      ax += dx * pull;
      ay += dy * pull;
      az += dz * pull;
    }
    EXPECT(isClose(result[i].x, ax, 1e-3) && isClose(result[i].y, ay, 1e-3) && isClose(result[i].z, az, 1e-3));
  }
  bench.report();
}
