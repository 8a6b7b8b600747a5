// Pointers that correct programs form outside or at the edge of their objects.
#include "../../support.h"

__global__ void sumBackwards(const int* begin, const int* end, int* out) {
  int sum = 0;
  while (end != begin) sum += *--end;
  *out = sum;
}

// `years` is biased as Fortran arrays are: only years[first] and up exist.
__global__ void sumFrom(const int* years, long long first, int count, int* out) {
  int sum = 0;
  for (long long year = first; year < first + count; ++year) sum += years[year];
  *out = sum;
}

struct Rows {
  const int* row[2];
  int length;
};

__global__ void lastOfEach(Rows rows, const int* const* table, int* out) {
  int i = threadIdx.x;
  out[i] = rows.row[i][rows.length - 1] + table[i][-1];
}

__global__ void pingPong(int* front, int* back, int count, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    for (int i = 0; i < count; ++i) back[i] = front[i] + 1;
    int* written = back;
    back = front;
    front = written;
  }
}

__global__ void readIfPresent(const int* optional, int count, int* out) {
  int i = threadIdx.x;
  out[i] = optional && i < count ? optional[i] : -1;
}

__global__ void readTagged(size_t tagged, int* out) {
  *out = reinterpret_cast<const int*>(tagged & ~size_t{3})[tagged & 3];
}

int main() {
  // 1024 integers fill a page, so the end pointer is where the next allocation could begin.
  DeviceArray<int> page(sequence(1024)), ten(sequence(10)), out(4);
  sumBackwards<<<1, 1>>>(page, page + 1024, out);
  EXPECT(out.read()[0] == 1023 * 512);

  for (long long first : {1LL, 1990LL, -5LL, 1LL << 28}) {
    sumFrom<<<1, 1>>>(ten - first, first, 10, out);
    EXPECT(out.read()[0] == 45);
  }
  // This bias puts the pointer inside another allocation.
  long long gap = ten - (page + 100);
  sumFrom<<<1, 1>>>(ten - gap, gap, 10, out);
  EXPECT(out.read()[0] == 45);

  DeviceArray<const int*> ends(std::vector<const int*>{page + 1024, ten + 10});
  lastOfEach<<<1, 2>>>(Rows{{page + 500, ten}, 10}, ends, out);
  EXPECT(out.read()[0] == 509 + 1023 && out.read()[1] == 9 + 9);

  DeviceArray<int> front(6), back(6);
  pingPong<<<1, 1>>>(front, back, 6, 3);
  EXPECT(back.read()[5] == 3 && front.read()[5] == 2);

  readIfPresent<<<1, 4>>>(ten + 8, 2, out);
  EXPECT(out.read() == std::vector<int>({8, 9, -1, -1}));
  int* empty;
  CHECK(hipMalloc(&empty, 0));
  readIfPresent<<<1, 4>>>(empty, 0, out);
  EXPECT(out.read() == std::vector<int>(4, -1));
  CHECK(hipFree(empty));

  readTagged<<<1, 1>>>(reinterpret_cast<size_t>(ten + 6) | 3, out);
  EXPECT(out.read()[0] == 9);
  puts("ok");
}
