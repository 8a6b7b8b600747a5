// Undefined bytes that are only moved, masked out or dropped, and every way of writing memory.
// targets: amd
// run: --check race,init,sync
#include "../../support.h"

constexpr int N = 64;

struct Padded {
  char tag;
  short count;
  double value;
  bool flag;
};

struct Fields {
  unsigned low : 3, middle : 9, unused : 20;
};

template <typename T>
T* fresh(int count) {
  T* pointer;
  CHECK(hipMalloc(&pointer, count * sizeof(T)));
  return pointer;
}

__global__ void fillMembers(Padded* items, Fields* fields) {
  int i = threadIdx.x;
  items[i].tag = i;
  items[i].count = 2 * i;
  items[i].value = i;
  items[i].flag = i % 2;
  fields[i].low = i;
  fields[i].middle = 3 * i;
}

__device__ __noinline__ Padded doubled(Padded item) {
  item.value *= 2;
  item.tag += 1;
  return item;
}

__global__ void copyWithPadding(const Padded* from, Padded* to) {
  __shared__ Padded staged[N];
  staged[threadIdx.x] = doubled(from[threadIdx.x]);
  __syncthreads();
  to[threadIdx.x] = staged[N - 1 - threadIdx.x];
}

__global__ void useMembers(const Padded* items, const Fields* fields, int* out) {
  Padded item = items[threadIdx.x], uniform = items[blockIdx.x];
  Fields packed = fields[threadIdx.x];
  out[threadIdx.x] = item.flag ? item.tag + item.count + int(item.value) : -1;
  if (uniform.tag > 3 && packed.middle > packed.low) out[threadIdx.x] += uniform.count;
}

struct Narrow {
  char small;
  int whole;
  short half;
};

__global__ void fillNarrow(Narrow* items) {
  items[threadIdx.x].small = items[threadIdx.x].whole = items[threadIdx.x].half = 1;
}

// Shuffles move whole words, and the sums are then made in those.
__global__ void addNeighbours(Narrow* items) {
  Narrow mine = items[threadIdx.x], other;
  int words[3];
  __builtin_memcpy(words, &mine, sizeof(mine));
  for (int& word : words) word = __shfl_xor(word, 1);
  __builtin_memcpy(&other, words, sizeof(other));
  mine.small += other.small;
  mine.whole += other.whole;
  mine.half += other.half;
  __builtin_memcpy(words, &mine, sizeof(mine));
  for (int& word : words) word = __shfl_xor(word, 2);
  __builtin_memcpy(&items[threadIdx.x], words, sizeof(mine));
}

__global__ void fillThree(float4* points, uchar4* pixels) {
  int i = threadIdx.x;
  points[i].x = points[i].y = points[i].z = i;
  pixels[i].x = pixels[i].y = pixels[i].z = i;
}

__global__ void useThree(float4* points, const uchar4* pixels, int* out) {
  float4 point = points[threadIdx.x];
  uchar4 pixel = pixels[threadIdx.x];
  point.x += point.y * point.z;
  points[threadIdx.x] = point;
  out[threadIdx.x] = int(point.x) + pixel.x + pixel.y * pixel.z;
}

// Lanes beyond `used` compute on what nobody wrote, and nobody looks at their results.
__global__ void scanPartOfATile(int* out, int used) {
  __shared__ int tile[N], sums[N];
  int i = threadIdx.x;
  if (i < used) tile[i] = 1;
  __syncthreads();
  int sum = tile[i], neighbour = __shfl_up(sum, 1);
  sums[i] = sum + (i % 32 ? neighbour : 0);
  __syncthreads();
  out[i] = i < used ? sums[i] : 0;
}

struct Optional {
  int* pointer;
  int present;
};

__global__ void markAbsent(Optional* optional) { optional->present = 0; }

// hipsan's own lookup of the pointer is no use of it.
__global__ void followIfPresent(const Optional* optionals, int* out) {
  Optional optional = optionals[threadIdx.x];
  for (int i = 0; i < optional.present; ++i) out[i] = optional.pointer[i];
}

__global__ void writeTheFill(unsigned* words, unsigned char* bytes) {
  words[threadIdx.x] = 0xbebebebe;
  bytes[threadIdx.x] = 0xbe;
}

__global__ void writeWordThenBytes(unsigned* word, volatile unsigned char* bytes) {
  *word = 0xbe010203;
  for (int i = 0; i < 3; ++i) bytes[i] = i;
}

template <typename T>
__global__ void increment(T* values) {
  values[threadIdx.x] += 1;
}

__global__ void exchange(int* words) {
  atomicExch(&words[threadIdx.x], 1);
  atomicAdd(&words[threadIdx.x], 1);
}

int main() {
  DeviceArray<int> out(N);
  Padded *items = fresh<Padded>(N), *copies = fresh<Padded>(N);
  Fields* fields = fresh<Fields>(N);
  fillMembers<<<1, N>>>(items, fields);
  copyWithPadding<<<1, N>>>(items, copies);
  CHECK(hipMemcpy(items, copies, N * sizeof(Padded), hipMemcpyDeviceToDevice));
  useMembers<<<1, N>>>(items, fields, out);
  EXPECT(out.read()[0] == 64 + 126 + 126);

  Narrow* narrow = fresh<Narrow>(N);
  fillNarrow<<<1, N>>>(narrow);
  addNeighbours<<<1, N>>>(narrow);

  float4* points = fresh<float4>(N);
  uchar4* pixels = fresh<uchar4>(N);
  fillThree<<<1, N>>>(points, pixels);
  useThree<<<1, N>>>(points, pixels, out);
  EXPECT(out.read()[3] == 24);
  scanPartOfATile<<<1, N>>>(out, 21);
  EXPECT(out.read()[20] == 2);
  Optional* optional = fresh<Optional>(1);
  markAbsent<<<1, 1>>>(optional);
  followIfPresent<<<1, 1>>>(optional, out);

  unsigned *stored = fresh<unsigned>(N), *set = fresh<unsigned>(N), *copied = fresh<unsigned>(N);
  unsigned char* bytes = fresh<unsigned char>(N);
  std::vector<unsigned> fill(N, 0xbebebebe);
  writeTheFill<<<1, N - 1>>>(stored, bytes);
  CHECK(hipMemset(set, 0xbe, N * sizeof(unsigned)));
  CHECK(hipMemcpy(copied, fill.data(), N * sizeof(unsigned), hipMemcpyHostToDevice));
  for (unsigned* words : {stored, set, copied}) increment<<<1, N - 1>>>(words);
  increment<<<1, N - 1>>>(bytes);
  unsigned* word = fresh<unsigned>(1);
  writeWordThenBytes<<<1, 1>>>(word, (unsigned char*)word);
  increment<<<1, 1>>>(word);
  exchange<<<1, N>>>(fresh<int>(N));
  waitForKernels();
  puts("ok");
}
