// Functors that hold views, launched by value as Kokkos does: a triad, a matrix times a vector, and pair forces.
//
// pointers: Triad 3
#include "bench.h"

// The first index is the fastest.
template <typename T>
struct View {
  const void* owner;
  T* data;
  size_t rows, columns;

  __device__ T& operator()(size_t row) const { return data[row]; }
  __device__ T& operator()(size_t row, size_t column) const { return data[row + rows * column]; }
};

// A view's data follows a header in its allocation.
template <typename T>
class Storage {
 public:
  explicit Storage(const std::vector<T>& values, size_t columns = 1)
      : buffer_(withHeader(values)), view_{this, buffer_ + kHeader, values.size() / columns, columns} {}

  operator View<T>() const { return view_; }

  std::vector<T> read() const {
    std::vector<T> all = buffer_.read();
    return {all.begin() + kHeader, all.end()};
  }

 private:
  static constexpr size_t kHeader = 256 / sizeof(T);

  static std::vector<T> withHeader(std::vector<T> values) {
    values.insert(values.begin(), kHeader, T());
    return values;
  }

  Buffer<T> buffer_;
  View<T> view_;
};

template <typename Functor>
struct Range {
  Functor functor;
  long begin, end;
};

template <typename Functor>
__global__ void parallelFor(const Range<Functor> range) {
  const long stride = blockDim.x * gridDim.x;
  for (long i = range.begin + threadIdx.x + blockDim.x * blockIdx.x; i < range.end;
       i = i < range.end - stride ? i + stride : range.end)
    range.functor(i);
}

template <typename Functor>
void forEach(int count, Functor functor) {
  parallelFor<<<blocksFor(count, 256), 256>>>(Range<Functor>{functor, 0, count});
}

struct Triad {
  View<float> a, b, c;
  float scale;

  __device__ void operator()(long i) const { a(i) = b(i) + scale * c(i); }
};

struct Matvec {
  View<float> matrix, x, y;

  __device__ void operator()(int row) const {
    float sum = 0;
    for (int column = 0; column < int(matrix.columns); ++column) sum += matrix(row, column) * x(column);
    y(row) = sum;
  }
};

__host__ __device__ inline float repulsion(float squaredDistance) {
  float inverse = 1 / (squaredDistance + 0.5f), sixth = inverse * inverse * inverse;
  return sixth * (sixth - 0.5f) * inverse;
}

struct Forces {
  View<float> positions, forces;
  View<int> counts, neighbours;

  __device__ void operator()(int i) const {
    const float x = positions(i, 0), y = positions(i, 1), z = positions(i, 2);
    float fx = 0, fy = 0, fz = 0;
    for (int k = 0, count = counts(i); k < count; ++k) {
      const int j = neighbours(i, k);
      const float dx = x - positions(j, 0), dy = y - positions(j, 1), dz = z - positions(j, 2);
      const float push = repulsion(dx * dx + dy * dy + dz * dz);
      fx += dx * push;
      fy += dy * push;
      fz += dz * push;
    }
    forces(i, 0) = fx;
    forces(i, 1) = fy;
    forces(i, 2) = fz;
  }
};

int main(int argc, char** argv) {
  Benchmark bench("struct-views", argc, argv);
  const int n = bench.size(5000, 16 << 20), rows = bench.size(500, 1 << 17), columns = bench.size(60, 256);
  const int atoms = bench.size(500, 1 << 20), mostNeighbours = 24;
  std::vector<float> hostB = randomFloats(n, 1), hostC = randomFloats(n, 2);
  std::vector<float> hostMatrix = randomFloats(rows * columns, 3), hostX = randomFloats(columns, 4);
  std::vector<float> hostPositions = randomFloats(3 * atoms, 5);
  std::vector<int> hostCounts(atoms), hostNeighbours(atoms * mostNeighbours);
  for (int i = 0; i < atoms; ++i) hostCounts[i] = mostNeighbours - scramble(i) % 8;
  for (int i = 0; i < atoms * mostNeighbours; ++i) hostNeighbours[i] = (i + scramble(i) % 200) % atoms;
  Storage<float> a{std::vector<float>(n)}, b(hostB), c(hostC);
  Storage<float> matrix(hostMatrix, columns), x(hostX), y{std::vector<float>(rows)};
  Storage<float> positions(hostPositions, 3), forces(std::vector<float>(3 * atoms), 3);
  Storage<int> counts(hostCounts), neighbours(hostNeighbours, mostNeighbours);

  bench.time([&] {
    forEach(n, Triad{a, b, c, 3});
    forEach(rows, Matvec{matrix, x, y});
    forEach(atoms, Forces{positions, forces, counts, neighbours});
  });

  std::vector<float> result = a.read();
  for (int i = 0; i < n; ++i) EXPECT(isClose(result[i], hostB[i] + 3.0 * hostC[i]));
  result = y.read();
  for (int row : sampleIndices(rows)) {
    double sum = 0;
    for (int column = 0; column < columns; ++column) sum += double(hostMatrix[row + rows * column]) * hostX[column];
    EXPECT(isClose(result[row], sum));
  }
  result = forces.read();
  for (int i : sampleIndices(atoms)) {
    double force[3] = {};
    for (int k = 0; k < hostCounts[i]; ++k) {
      float d[3];
      for (int axis : {0, 1, 2})
        d[axis] = hostPositions[i + atoms * axis] - hostPositions[hostNeighbours[i + atoms * k] + atoms * axis];
      for (int axis : {0, 1, 2}) force[axis] += d[axis] * repulsion(d[0] * d[0] + d[1] * d[1] + d[2] * d[2]);
    }
    for (int axis : {0, 1, 2}) EXPECT(isClose(result[i + atoms * axis], force[axis], 1e-3));
  }
  bench.report();
}
