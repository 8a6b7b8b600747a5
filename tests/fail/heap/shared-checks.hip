// Accesses that share one test, or one lookup, are still judged one by one: only the bad ones are skipped.
// expect: heap-buffer-overflow at=run access=write object-size=156 offset=156 count=1
// expect: heap-buffer-overflow at=behind access=read object-size=256 offset=-4 thread=63,0,0 count=1
// expect: heap-buffer-overflow at=eleventh access=write object-size=44 offset=44 count=1
// expect: heap-buffer-overflow at=uniform access=read object-size=12 offset=12 count=64
// expect: heap-buffer-overflow at=loaded access=write object-size=12 offset=12 count=1
// stdout: ok
#include "../../support.h"

// More neighbours than one group holds.
__global__ void longRun(int* values) {
#pragma unroll
  for (int i = 0; i < 40; ++i) values[threadIdx.x + i] = i;  // <- run
}

__global__ void fromTheEnd(const int* last, int* out) {
  out[threadIdx.x] = last[-1 - int(threadIdx.x)];  // <- behind
}

// More pointers than are looked up together.
struct Many {
  int* pointers[11];
};

__global__ void manyArguments(Many many) {
#pragma unroll
  for (int i = 0; i < 10; ++i) many.pointers[i][threadIdx.x] = i + 1;
  many.pointers[10][threadIdx.x + 1] = 11;  // <- eleventh
}

__global__ void sameInEveryLane(const int* __restrict__ counts, int index, int* out) {
  int count = counts[index];  // <- uniform
  out[threadIdx.x] = count + counts[index - 1];
}

__global__ void throughLoadedPointers(int* const* rows, int column) {
  int *first = rows[0], *second = rows[1];
  first[column] = 5;
  second[column] = 6;  // <- loaded
}

int main() {
  DeviceArray<int> short39(39), line(sequence(64)), out(64), eleven(11), three(sequence(3));
  longRun<<<1, 1>>>(short39);
  EXPECT(short39.read() == sequence(39));

  fromTheEnd<<<1, 64>>>(line + 63, out);
  std::vector<int> reversed = out.read();
  for (int i = 0; i < 64; ++i) EXPECT(reversed[i] == (i < 63 ? 62 - i : 0));

  Many many;
  for (int i = 0; i < 11; ++i) many.pointers[i] = eleven + i;
  manyArguments<<<1, 1>>>(many);
  std::vector<int> written = eleven.read();
  for (int i = 0; i < 11; ++i) EXPECT(written[i] == (i < 10 ? i + 1 : 0));

  sameInEveryLane<<<1, 64>>>(three, 3, out);
  EXPECT(out.read() == std::vector<int>(64, 2));

  DeviceArray<int*> rows(std::vector<int*>{line, three});
  throughLoadedPointers<<<1, 1>>>(rows, 3);
  EXPECT(line.read()[3] == 5);
  puts("ok");
}
