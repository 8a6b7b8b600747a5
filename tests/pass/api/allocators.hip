// Correct uses of stream-ordered memory, graphs, mappings and a reset. Nothing leaks, and HIP's answers about
// pointers and pools show neither red zones nor the quarantine.
// targets: amd
// run: --check leak --quarantine 64K
#include <hipsan.h>

#include <thread>

#include "../../on_device.h"

__global__ void fill(int* values, int count, int value) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) values[i] = value;
}

__global__ void addLast(const int* values, int count, int* sum) { *sum += values[count - 1]; }

// The host runs ahead of the stream, and blocks of shrinking sizes pass through the quarantine and back to the pool.
void streamOrder(hipStream_t stream) {
  DeviceArray<int> sum(1);
  const hipMemPool_t pool = newPool();
  for (int count = 2000; count > 1950; --count) {
    int* block;
    CHECK(hipMallocFromPoolAsync(&block, count * sizeof(int), pool, stream));
    fill<<<1, 64, 0, stream>>>(block, count, 2);
    addLast<<<1, 1, 0, stream>>>(block, count, sum);
    CHECK(hipFreeAsync(block, stream));
  }
  EXPECT(sum.read()[0] == 100);
  void* live;
  uint64_t used;
  CHECK(hipMallocFromPoolAsync(&live, 300, pool, stream));
  CHECK(hipMemPoolGetAttribute(pool, hipMemPoolAttrUsedMemCurrent, &used));
  EXPECT(used == 300);
  CHECK(hipFree(live));
  CHECK(hipMemPoolTrimTo(pool, 0));
  CHECK(hipMemPoolDestroy(pool));
  CHECK(hipMalloc(&live, 10));
  CHECK(hipFreeAsync(live, stream));
}

// A block is handed out again, smaller, while the kernels that use it at its old size are still queued.
void markedReuse(hipStream_t stream) {
  DeviceArray<int> slab(4096), sum(1);
  for (int count = 4096; count > 0; count -= 1024) {
    hipsan_mark_allocated(slab, count * sizeof(int), 4096 * sizeof(int));
    fill<<<1, 1, 0, stream>>>(slab, count, 3);
    addLast<<<1, 1, 0, stream>>>(slab, count, sum);
    hipsan_mark_freed(slab, stream);
  }
  EXPECT(sum.read()[0] == 12);
}

// While the graph is captured, another thread frees memory, as this mode allows.
void graph(hipStream_t stream) {
  DeviceArray<int> sum(1);
  int *block, *unrelated;
  CHECK(hipMalloc(&unrelated, 4));
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
  for (int count : {1024, 100}) {
    CHECK(hipMallocAsync(&block, count * sizeof(int), stream));
    CHECK(hipMemsetD32Async(block, 5, count, stream));
    addLast<<<1, 1, 0, stream>>>(block, count, sum);
    CHECK(hipFreeAsync(block, stream));
  }
  std::thread([=] { CHECK(hipFree(unrelated)); }).join();
  const hipGraphExec_t runnable = endCapture(stream);
  for (int replay = 0; replay < 3; ++replay) CHECK(hipGraphLaunch(runnable, stream));
  EXPECT(sum.read()[0] == 30);
}

// A buffer grows and shrinks in place, and one access lies across a seam.
void mappings() {
  constexpr size_t kGranule = 65536;
  DeviceArray<int> sum(1);
  char* base;
  CHECK(hipMemAddressReserve(reinterpret_cast<void**>(&base), 3 * kGranule, 0, nullptr, 0));
  int* values = reinterpret_cast<int*>(base);
  for (int round = 0; round < 2; ++round) {
    for (int part : {0, 2, 1}) mapGranule(base + part * kGranule, kGranule);
    fill<<<1, 256>>>(values, 3 * kGranule / 4, 7);
    ON_DEVICE(*reinterpret_cast<int4*>(base + kGranule - 8) = make_int4(1, 1, 1, 1));
    CHECK(hipMemUnmap(base + kGranule, kGranule));
    addLast<<<1, 1>>>(values, kGranule / 4, sum);
    addLast<<<1, 1>>>(values, 3 * kGranule / 4, sum);
    waitForKernels();
    for (int part : {0, 2}) CHECK(hipMemUnmap(base + part * kGranule, kGranule));
  }
  EXPECT(sum.read()[0] == 16);
  CHECK(hipMemAddressFree(base, 3 * kGranule));
}

void queries() {
  size_t before, after, total, size = 0;
  char* block;
  void* base;
  CHECK(hipMalloc(&block, 1000));
  CHECK(hipMemGetAddressRange(&base, &size, block + 999));
  EXPECT(base == block && size == 1000);
  CHECK(hipMemPtrGetInfo(block, &size));
  EXPECT(size == 1000);
  CHECK(hipPointerGetAttribute(&size, HIP_POINTER_ATTRIBUTE_RANGE_SIZE, block));
  EXPECT(size == 1000);
  CHECK(hipMemGetInfo(&before, &total));
  CHECK(hipFree(block));
  CHECK(hipMemGetInfo(&after, &total));
  EXPECT(after == before + 4096);
  EXPECT(hipMemGetAddressRange(&base, &size, block) == hipErrorNotFound);
  (void)hipGetLastError();
}

// It frees a live block, one in quarantine, and one whose free is queued.
void reset(hipStream_t stream) {
  int *live, *freed, *queued;
  CHECK(hipMalloc(&live, 400));
  CHECK(hipMalloc(&freed, 400));
  CHECK(hipFree(freed));
  CHECK(hipMallocAsync(&queued, 400, stream));
  fill<<<1, 64, 0, stream>>>(queued, 100, 1);
  CHECK(hipFreeAsync(queued, stream));
  CHECK(hipDeviceReset());
  for (int count = 500; count < 530; ++count) {
    DeviceArray<int> values(count);
    fill<<<1, 64>>>(values, count, 9);
    EXPECT(values.read().back() == 9);
  }
}

int main() {
  const hipStream_t stream = newStream();
  streamOrder(stream);
  markedReuse(stream);
  graph(stream);
  mappings();
  queries();
  reset(stream);
  puts("ok");
}
