// The ways in which programs reach across members on purpose.
#include "../../support.h"

struct Packet {
  int header[2];
  int marker[1];
  union {
    int first[2];
    int all[4];
  } either;
  int cells[2][2];
  int tail[2];
};

constexpr int WORDS = sizeof(Packet) / sizeof(int);

__global__ void reach(Packet* packet, int two, int* out) {
  int words = WORDS;
  for (size_t i = threadIdx.x; i < words; i += blockDim.x) packet->header[i] = 0;
  for (int i = WORDS - 1; i >= 0; --i) packet->header[i] += 1;
  for (int i = 0; i < WORDS; ++i) packet->header[i] *= i;
  packet->tail[two] = WORDS;
  *out++ = packet->marker[two];
  *out++ = packet->either.first[two];
  *out++ = packet->cells[0][two];
  *out++ = ((int*)packet->header)[two];
  *out++ = (&packet->header[0])[two];
  *out++ = *(packet->header + two);
  *out++ = &packet->header[two] - packet->header;
  int copy[4];
  memcpy(copy, &packet->header[two - 1], sizeof(copy));
  *out++ = copy[3];
  memset(packet->header, 0, two * sizeof(packet->header));
  *out++ = packet->either.all[0] + packet->tail[two];
}

int main() {
  DeviceArray<int> words(WORDS + 1), out(9);
  reach<<<1, 1>>>((Packet*)(int*)words, 2, out);
  EXPECT(out.read() == std::vector<int>({4, 5, 9, 2, 2, 2, 2, 4, WORDS}));
  puts("ok");
}
