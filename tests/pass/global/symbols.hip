// Red zones change nothing that a program can see: sizes, alignment, initialisers and copies by symbol.
#include "../../support.h"

// This has the shape of a padded variable, but all of it is the user's.
struct Message {
  int length;
  char text[60];
};

__device__ int table[13];
__device__ char flag = 'y';
__device__ Message message = {60, "hello"};
__device__ __attribute__((aligned(256))) short aligned[3] = {7, 8, 9};
__constant__ int primes[5] = {2, 3, 5, 7, 11};
__device__ short* lastAligned = &aligned[2];
static __device__ int internal[2] = {40, 41};
template <int N>
__device__ int cache[N];

__device__ int nextTicket() {
  static __device__ int ticket = 100;
  return ticket++;
}

__global__ void inspect(int last, int* out) {
  for (int i = 0; i <= last; ++i) table[i] *= 2;
  message.text[message.length - 1] = '!';
  cache<3>[last % 5] = 30;
  cache<13>[last] = 130;
  nextTicket();
  out[0] = flag;
  out[1] = *lastAligned;
  out[2] = primes[last - 8];
  out[3] = internal[last % 11]++;
  out[4] = cache<3>[2] + cache<13>[12];
  out[5] = nextTicket();
}

#define EXPECT_SIZE(symbol, bytes)                        \
  do {                                                    \
    size_t size;                                          \
    CHECK(hipGetSymbolSize(&size, HIP_SYMBOL(symbol)));   \
    EXPECT(size == bytes);                                \
  } while (false)

int main() {
  EXPECT_SIZE(table, 52);
  EXPECT_SIZE(flag, 1);
  EXPECT_SIZE(message, 64);
  EXPECT_SIZE(aligned, 6);
  EXPECT_SIZE(primes, 20);
  void* address;
  CHECK(hipGetSymbolAddress(&address, HIP_SYMBOL(aligned)));
  EXPECT(reinterpret_cast<size_t>(address) % 256 == 0);

  const int thirteen = 13;
  CHECK(hipMemcpyToSymbol(HIP_SYMBOL(table), sequence(13).data(), 52, 0, hipMemcpyHostToDevice));
  CHECK(hipMemcpyToSymbolAsync(HIP_SYMBOL(primes), &thirteen, 4, 16, hipMemcpyHostToDevice, nullptr));
  DeviceArray<int> out(6);
  inspect<<<1, 1>>>(12, out);
  EXPECT(out.read() == std::vector<int>({'y', 9, 13, 41, 160, 101}));

  int doubled[13];
  Message copy;
  CHECK(hipMemcpyFromSymbol(doubled, HIP_SYMBOL(table), 52, 0, hipMemcpyDeviceToHost));
  CHECK(hipMemcpyFromSymbol(&copy, HIP_SYMBOL(message), 64, 0, hipMemcpyDeviceToHost));
  for (int i = 0; i < 13; ++i) EXPECT(doubled[i] == 2 * i);
  EXPECT(copy.text[1] == 'e' && copy.text[59] == '!');
  puts("ok");
}
