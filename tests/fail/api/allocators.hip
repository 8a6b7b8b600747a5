// The byte after a block from each of HIP's allocators.
// targets: amd
// expect: heap-buffer-overflow at=fine space=device object-size=101 offset=101
// expect: heap-buffer-overflow at=managed space=managed object-size=102 offset=102
// expect: heap-buffer-overflow at=pinned space=pinned object-size=103 offset=103
// expect: heap-buffer-overflow at=registered space=pinned object-size=104 offset=104 allocated=register
// expect: heap-buffer-overflow at=pitched object-size=768 offset=768 allocated=pitch
// expect: heap-buffer-overflow at=volume object-size=1536 offset=1536 allocated=3d
// expect: heap-buffer-overflow at=async object-size=1000 offset=1000 allocated=reuse
// expect: heap-buffer-overflow at=pooled object-size=106 offset=106
// expect: heap-buffer-overflow at=mapped object-size=131072 offset=131072
// expect: heap-use-after-free at=unmapped object-size=65536 offset=8 freed=unmap
// expect: heap-buffer-overflow at=captured object-size=107 offset=107 allocated=capture count=2
// expect: heap-use-after-free at=after-graph object-size=107 allocated=capture
// expect: heap-buffer-overflow at=node object-size=108 offset=108 allocated=add-node
#include "../../on_device.h"

int main() {
  char* p;
  void** out = reinterpret_cast<void**>(&p);
  CHECK(hipExtMallocWithFlags(out, 101, hipDeviceMallocFinegrained));
  ON_DEVICE(p[101] = 1);  // <- fine
  CHECK(hipMallocManaged(out, 102));
  ON_DEVICE(p[102] = 1);  // <- managed
  CHECK(hipHostMalloc(out, 103));
  ON_DEVICE(p[103] = 1);  // <- pinned

  std::vector<char> host(200);
  CHECK(hipHostRegister(host.data(), 104, hipHostRegisterMapped));  // <- register
  CHECK(hipHostGetDevicePointer(out, host.data(), 0));
  ON_DEVICE(p[104] = 1);  // <- registered
  CHECK(hipHostUnregister(host.data()));

  size_t pitch;
  CHECK(hipMallocPitch(out, &pitch, 100, 3));  // <- pitch
  ON_DEVICE(p[3 * pitch] = 1);                 // <- pitched
  hipPitchedPtr volume;
  CHECK(hipMalloc3D(&volume, make_hipExtent(100, 3, 2)));           // <- 3d
  ON_DEVICE(static_cast<char*>(volume.ptr)[6 * volume.pitch] = 1);  // <- volume

  const hipStream_t stream = newStream();
  CHECK(hipMallocAsync(out, 1005, stream));
  CHECK(hipFreeAsync(p, stream));
  CHECK(hipMallocAsync(out, 1000, stream));  // <- reuse
  ON_STREAM(stream, p[1000] = 1);            // <- async
  CHECK(hipFreeAsync(p, stream));
  CHECK(hipMallocFromPoolAsync(out, 106, newPool(), stream));
  ON_STREAM(stream, p[106] = 1);  // <- pooled
  waitForKernels();

  constexpr size_t kGranule = 65536;
  CHECK(hipMemAddressReserve(out, 4 * kGranule, 0, nullptr, 0));
  mapGranule(p + kGranule, kGranule);
  mapGranule(p, kGranule);
  ON_DEVICE(p[2 * kGranule] = 1);              // <- mapped
  CHECK(hipMemUnmap(p + kGranule, kGranule));  // <- unmap
  char* second = p + kGranule;
  ON_DEVICE(second[8] = 1);  // <- unmapped

  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  CHECK(hipMallocAsync(out, 107, stream));  // <- capture
  ON_STREAM(stream, p[107] = 1);            // <- captured
  CHECK(hipFreeAsync(p, stream));
  hipGraphExec_t runnable = endCapture(stream);
  for (int replay = 0; replay < 2; ++replay) CHECK(hipGraphLaunch(runnable, stream));
  ON_STREAM(stream, p[0] = 1);  // <- after-graph
  waitForKernels();

  hipGraph_t graph;
  hipGraphNode_t node;
  hipMemAllocNodeParams allocation = {};
  allocation.poolProps.allocType = hipMemAllocationTypePinned;
  allocation.poolProps.location = {hipMemLocationTypeDevice, 0};
  allocation.bytesize = 108;
  CHECK(hipGraphCreate(&graph, 0));
  CHECK(hipGraphAddMemAllocNode(&node, graph, nullptr, 0, &allocation));  // <- add-node
  CHECK(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
  CHECK(hipGraphLaunch(runnable, stream));
  p = static_cast<char*>(allocation.dptr);
  ON_STREAM(stream, p[108] = 1);  // <- node
  waitForKernels();
}
