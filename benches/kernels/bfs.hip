// Breadth-first search, one launch a level: divergent loops and scattered accesses.
#include "bench.h"

constexpr int kUnreached = -1;

struct Graph {
  int vertices;
  const int* edgeStarts;
  const int* targets;
};

__global__ void expandLevel(Graph graph, int level, int* distances) {
  int vertex = blockIdx.x * blockDim.x + threadIdx.x;
  if (vertex >= graph.vertices || distances[vertex] != level) return;
  for (int edge = graph.edgeStarts[vertex]; edge < graph.edgeStarts[vertex + 1]; ++edge)
    atomicCAS(&distances[graph.targets[edge]], kUnreached, level + 1);
}

int main(int argc, char** argv) {
  Benchmark bench("bfs", argc, argv);
  const int vertices = bench.size(3000, 4 << 20);
  std::vector<int> hostStarts = {0}, hostTargets;
  for (int vertex = 0; vertex < vertices; ++vertex) {
    for (int left = 4 + scramble(vertex) % 9; left > 0; --left)
      hostTargets.push_back(scramble(hostTargets.size() + vertices) % vertices);
    hostStarts.push_back(hostTargets.size());
  }
  std::vector<int> initial(vertices, kUnreached);
  initial[0] = 0;

  // The host's search also gives the number of levels, which keeps round trips out of the timing.
  std::vector<int> expected = initial, queue = {0};
  for (size_t next = 0; next < queue.size(); ++next)
    for (int vertex = queue[next], edge = hostStarts[vertex]; edge < hostStarts[vertex + 1]; ++edge)
      if (int target = hostTargets[edge]; expected[target] == kUnreached) {
        expected[target] = expected[vertex] + 1;
        queue.push_back(target);
      }
  const int levels = expected[queue.back()];

  Buffer<int> edgeStarts(hostStarts), targets(hostTargets), distances(vertices);
  Graph graph = {vertices, edgeStarts, targets};
  bench.time([&] { distances.write(initial); },
             [&] {
               for (int level = 0; level < levels; ++level)
                 expandLevel<<<blocksFor(vertices, 256), 256>>>(graph, level, distances);
             });

  EXPECT(distances.read() == expected);
  bench.report();
}
