// One test may stand for a whole element of which a small index picks a part. Where the array ends inside that
// element, its good parts are still read, and only the bad one is reported.
// expect: heap-buffer-overflow access=read object-size=196 offset=196 thread=39,0,0 count=1
// stdout: ok
#include "../../support.h"

constexpr int kBlocks = 10, kWords = 5;

struct Block {
  int scale, words[kWords - 1];
};

__global__ void scaled(const Block* blocks, int* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const Block& block = blocks[i / 4];
  int word = block.words[threadIdx.x % 4];  // <- here
  out[i] = block.scale * word;
}

int main() {
  DeviceArray<int> words(sequence(kBlocks * kWords - 1)), out(kBlocks * 4);
  const Block* blocks = reinterpret_cast<const Block*>(static_cast<int*>(words));
  for (int threads : {kBlocks * 4 - 1, kBlocks * 4}) {
    scaled<<<1, threads>>>(blocks, out);
    std::vector<int> products = out.read();
    for (int i = 0; i < kBlocks * 4 - 1; ++i) EXPECT(products[i] == i / 4 * kWords * (i / 4 * kWords + 1 + i % 4));
    EXPECT(products.back() == 0);
  }
  puts("ok");
}
