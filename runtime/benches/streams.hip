// Ways to use streams, for streams.rs. It takes a way's name and a number of rounds, and prints the
// seconds that they took, on the clock and of all processors, and the process's
// most resident KiB.
#include <sys/resource.h>

#include <chrono>
#include <functional>
#include <map>
#include <string>

#include "../../tests/support.h"

constexpr int N = 1 << 18, THREADS = 256;

__global__ void scale(const float* in, float* out) {
  int i = blockIdx.x * THREADS + threadIdx.x;
  out[i] = 2 * in[i] + 1;
}

__global__ void gather(const float* in, float* out) {
  unsigned i = blockIdx.x * THREADS + threadIdx.x;
  out[i] = in[(i * 2654435761u >> 9) % N];
}

int main(int, char** arguments) {
  std::string way = arguments[1];
  hipStream_t streams[2];
  hipEvent_t done;
  for (hipStream_t& stream : streams) CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  CHECK(hipEventCreate(&done));
  DeviceArray<float> in(N), out(N);
  float* host = nullptr;
  if (way == "pipeline") CHECK(hipHostMalloc(&host, N * 4));
  if (way == "managed" || way == "small-managed") CHECK(hipMallocManaged(&host, N * 4));
  std::map<std::string, std::function<void(int)>> ways{
      {"one-stream", [&](int) { scale<<<N / THREADS, THREADS>>>(in, out), waitForKernels(); }},
      {"gather", [&](int) { gather<<<N / THREADS / 4, THREADS>>>(in, out), waitForKernels(); }},
      {"pipeline",
       [&](int round) {
         hipStream_t stream = streams[round % 2];
         int half = round % 2 * N / 2;
         CHECK(hipStreamSynchronize(stream));
         std::fill_n(host + half, N / 2, round);
         CHECK(hipMemcpyAsync(in + half, host + half, N * 2, hipMemcpyHostToDevice, stream));
         scale<<<N / THREADS / 2, THREADS, 0, stream>>>(in + half, out + half);
         CHECK(hipMemcpyAsync(host + half, out + half, N * 2, hipMemcpyDeviceToHost, stream));
       }},
      {"managed",
       [&](int round) {
         std::fill_n(host, N, round);
         scale<<<N / THREADS, THREADS>>>(host, host), waitForKernels();
       }},
      {"small", [&](int) { scale<<<4, THREADS>>>(in, out); }},
      {"small-managed", [&](int) { scale<<<4, THREADS>>>(host, host); }},
      {"relay", [&](int round) {
         CHECK(hipStreamWaitEvent(streams[round % 2], done, 0));
         scale<<<4, THREADS, 0, streams[round % 2]>>>(out, out);
         CHECK(hipEventRecord(done, streams[round % 2]));
       }}};
  auto& round = ways.at(way);
  round(0), waitForKernels();
  clock_t used = clock();
  auto start = std::chrono::steady_clock::now();
  for (int index = 0; index < atoi(arguments[2]); ++index) round(index);
  waitForKernels();
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  std::chrono::duration<double> passed = std::chrono::steady_clock::now() - start;
  printf("%f %f %ld\n", passed.count(), double(clock() - used) / CLOCKS_PER_SEC, usage.ru_maxrss);
}
