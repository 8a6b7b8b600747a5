// Graphs, cooperative and extended launches are checked, and so are those after a reset and at exit.
// targets: nvidia
// build: -fgpu-default-stream=per-thread -DCUDA_API_PER_THREAD_DEFAULT_STREAM
// expect: heap-buffer-overflow at=inGraph kernel=inGraph launched=graph count=3
// expect: heap-buffer-overflow at=together kernel=together launched=cooperative count=1
// expect: heap-buffer-overflow at=extended kernel=extended launched=configured count=1
// expect: heap-buffer-overflow at=afterReset kernel=afterReset allocated=pitched launched=last count=32
#include "../../support.h"

#define CUDA(call) EXPECT((call) == cudaSuccess)

__global__ void inGraph(int* values) {
  values[threadIdx.x] = 1;  // <- inGraph
}

__global__ void together(int* values) {
  values[threadIdx.x] = 2;  // <- together
}

__global__ void extended(int* values) {
  values[threadIdx.x] = 3;  // <- extended
}

__global__ void afterReset(char* rows, size_t pitch) {
  rows[2 * pitch + threadIdx.x] = 4;  // <- afterReset
}

int main() {
  int* values;
  CUDA(cudaMalloc(&values, 4 * sizeof(int)));
  cudaStream_t stream;
  CUDA(cudaStreamCreate(&stream));
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  inGraph<<<1, 5, 0, stream>>>(values);
  CUDA(cudaStreamEndCapture(stream, &graph));
  CUDA(cudaGraphInstantiate(&executable, graph, 0));
  for (int i = 0; i < 3; ++i) CUDA(cudaGraphLaunch(executable, stream));  // <- graph

  void* arguments[] = {&values};
  CUDA(cudaLaunchCooperativeKernel(together, 1, 5, arguments));  // <- cooperative
  cudaLaunchConfig_t configuration = {dim3(1), dim3(5)};
  CUDA(cudaLaunchKernelEx(&configuration, extended, values));  // <- configured
  CUDA(cudaDeviceReset());

  char* rows;
  size_t pitch;
  CUDA(cudaMallocPitch(&rows, &pitch, 100, 2));  // <- pitched
  afterReset<<<1, 32>>>(rows, pitch);            // <- last
}
