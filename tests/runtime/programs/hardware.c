// Makes the emulator act as ROCm does on some machines. The variable QUIRK names one way to do so:
//   no-fine-pools  A GPU has only its coarse-grained pool, as gfx120x does without XGMI.
//   hmm            The driver has shared virtual memory, which HIP then makes managed blocks of.
//   described      Queues come from hsa_amd_queue_create, as in the newest HIP.
//   unknown-queue  No call that the runtime knows tells it of a queue.
//   keeps-mappings A graph's block is mapped once and never unmapped, as from HIP 7.14 on.
// It always counts the runtime's copies, each of which is a round trip on a GPU. After a page fault it lets none
// finish, as a GPU would not whose queues the driver has stopped.
// Loaded before the runtime, it makes queues past it, as ROCr does with the cooperative one. There it can also hold a
// thread up in the middle of a launch, as the scheduler may.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
// The runtime's dlsym would give its own function.
#define SYSTEM_DLSYM ((__typeof__(&dlsym))dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.2.5"))
#define EMULATOR(name) ((__typeof__(&name))SYSTEM_DLSYM(dlopen("libhsa-runtime64.so.1", RTLD_LAZY | RTLD_NOLOAD), #name))

enum { kPoolFlags = 1, kPoolLocation = 17, kFineGrained = 2, kExtendedFineGrained = 8, kForPcie = 1, kHasSvm = 0x201 };
enum { kPlainMemory = 1 };

typedef struct {
  uint64_t kind, agent, address, reasons;
} Event;
typedef struct {
  uint32_t size, kind;
  uint64_t unused[5];
  uint32_t flags;
} PointerInfo;
typedef int (*Handler)(const Event* event, void* data);
typedef void (*QueueCallback)(unsigned status, void* queue, void* data);
typedef int (*Visitor)(uint64_t handle, void* data);
typedef struct {
  uint16_t version, flags;
  uint8_t engine;
  uint32_t bytes, priority;
  QueueCallback callback;
  void *data, *queue, *unitMask;
  uint32_t kind, rest[11];
} QueueDescription;
_Static_assert(sizeof(QueueDescription) == 96, "as in hsa_ext_amd.h");
typedef struct {
  uint32_t unused[6], stackSize, rest[9];
} Packet;
typedef struct {
  uint64_t unused;
  Packet* ring;
  uint64_t doorbell;
  uint32_t size;
} Queue;

int hsa_amd_queue_create(uint64_t agent, QueueDescription* descriptions, uint32_t count);
int hsa_amd_memory_lock(void* address, size_t size, void* agents, int count, void** onDevice);
int hsa_amd_memory_pool_get_info(uint64_t pool, int attribute, void* value);
int hsa_amd_pointer_info(void* address, PointerInfo* info, void* allocate, void* count, void* agents);

static _Atomic int copies, fineAllocations, hasFaulted;
static Handler firstHandler;
static QueueCallback queueCallback;

static bool has(const char* quirk) { return strcmp(getenv("QUIRK"), quirk) == 0; }

int copiesSoFar(void) { return copies; }
int fineAllocationsSoFar(void) { return fineAllocations; }
void failQueue(unsigned status) { queueCallback(status, NULL, NULL); }
void failMemory(unsigned reasons) { firstHandler(&(Event){.reasons = reasons}, NULL); }

int poolFlagsAt(void* address) {
  PointerInfo info = {sizeof info};
  EMULATOR(hsa_amd_pointer_info)(address, &info, NULL, NULL, NULL);
  return info.flags;
}

static int onFault(const Event* event, void* data) {
  hasFaulted = 1;
  return firstHandler(event, data);
}

int hsa_amd_register_system_event_handler(Handler handler, void* data) {
  if (firstHandler) return NEXT(hsa_amd_register_system_event_handler)(handler, data);
  firstHandler = handler;
  return NEXT(hsa_amd_register_system_event_handler)(onFault, data);
}

int hsa_memory_copy(void* to, const void* from, size_t size) {
  while (hasFaulted) pause();
  ++copies;
  return NEXT(hsa_memory_copy)(to, from, size);
}

int hsa_queue_create(uint64_t agent, uint32_t size, uint32_t kind, QueueCallback callback, void* data,
                     uint32_t privateSize, uint32_t groupSize, void** queue) {
  queueCallback = callback;
  if (!has("described")) return EMULATOR(hsa_queue_create)(agent, size, kind, callback, data, privateSize, groupSize, queue);
  // The first is refused, and the second is made even so.
  QueueDescription both[2] = {{.version = 1}, {.version = 1, .bytes = 64 * size, .callback = callback, .data = data, .kind = kind}};
  const int status = NEXT(hsa_amd_queue_create)(agent, both, 2);
  *queue = both[1].queue;
  return status == 0 || both[0].queue || both[1].callback != callback;
}

int hsa_amd_profiling_set_profiler_enabled(void* queue, int enable) {
  return has("unknown-queue") || has("described") ? 0 : NEXT(hsa_amd_profiling_set_profiler_enabled)(queue, enable);
}

// A page of the host's stands in for a graphics buffer.
void* mapBuffer(void) {
  void* page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EMULATOR(hsa_amd_memory_lock)(page, 4096, NULL, 0, &page);
  return page;
}

int hsa_amd_interop_map_buffer_with_size(uint32_t count, void* agents, int handle, uint32_t flags, size_t hint, size_t* size,
                                         void** address, void* metadataSize, void* metadata) {
  *size = hint, *address = mapBuffer();
  return 0;
}

static _Thread_local bool isSlow;
static _Atomic bool slowThreadHasSlot;

void slowThisThread(void) { isSlow = true; }

void waitForSlowThreadsSlot(void) {
  while (!slowThreadHasSlot) usleep(1000);
}

static _Thread_local Packet* reserved;
static uint32_t publishedStackSize;

// In the last packet, before the runtime saw it. The device may read it that early.
uint32_t lastStackSize(void) { return publishedStackSize; }

uint64_t hsa_queue_add_write_index_screlease(Queue* queue, uint64_t count) {
  const uint64_t index = NEXT(hsa_queue_add_write_index_screlease)(queue, count);
  reserved = &queue->ring[index % queue->size];
  if (isSlow) slowThreadHasSlot = true, usleep(100000);
  return index;
}

void hsa_signal_store_screlease(uint64_t signal, int64_t value) {
  if (isSlow) usleep(300000);
  if (reserved) publishedStackSize = reserved->stackSize, reserved = NULL;
  NEXT(hsa_signal_store_screlease)(signal, value);
}

static _Thread_local Visitor poolVisitor;

static int visitUnlessHidden(uint64_t pool, void* data) {
  uint32_t flags, isOnGpu;
  EMULATOR(hsa_amd_memory_pool_get_info)(pool, kPoolFlags, &flags);
  EMULATOR(hsa_amd_memory_pool_get_info)(pool, kPoolLocation, &isOnGpu);
  return has("no-fine-pools") && isOnGpu && flags & (kFineGrained | kExtendedFineGrained) ? 0 : poolVisitor(pool, data);
}

int hsa_amd_agent_iterate_memory_pools(uint64_t agent, Visitor visitor, void* data) {
  poolVisitor = visitor;
  return NEXT(hsa_amd_agent_iterate_memory_pools)(agent, visitUnlessHidden, data);
}

int hsa_amd_memory_pool_allocate(uint64_t pool, size_t size, uint32_t flags, void** address) {
  uint32_t poolFlags, isOnGpu;
  EMULATOR(hsa_amd_memory_pool_get_info)(pool, kPoolFlags, &poolFlags);
  EMULATOR(hsa_amd_memory_pool_get_info)(pool, kPoolLocation, &isOnGpu);
  fineAllocations += isOnGpu && (poolFlags & kFineGrained || flags & kForPcie);
  return NEXT(hsa_amd_memory_pool_allocate)(pool, size, flags, address);
}

int hsa_system_get_info(int attribute, void* value) {
  const int status = NEXT(hsa_system_get_info)(attribute, value);
  if (attribute == kHasSvm) *(bool*)value = has("hmm");
  return status;
}

int hsa_amd_svm_attributes_set(void* address, size_t size, void* attributes, size_t count) {
  return EMULATOR(hsa_amd_memory_lock)(address, size, NULL, 0, &address);
}

int hsa_amd_vmem_map(void* address, size_t size, size_t offset, uint64_t memory, uint64_t flags) {
  static void* kept;
  if (has("keeps-mappings") && address == kept) return 0;
  kept = address;
  return NEXT(hsa_amd_vmem_map)(address, size, offset, memory, flags);
}

int hsa_amd_vmem_unmap(void* address, size_t size) {
  return has("keeps-mappings") ? 0 : NEXT(hsa_amd_vmem_unmap)(address, size);
}

// HIP 7 has HSA map the memory of its managed blocks. HIP 6 does that itself.
int hsa_amd_vmem_address_reserve_align(void** address, size_t size, uint64_t hint, uint64_t alignment, uint64_t flags) {
  if (flags != kPlainMemory) return NEXT(hsa_amd_vmem_address_reserve_align)(address, size, hint, alignment, flags);
  *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return 0;
}

int hsa_amd_vmem_address_free(void* address, size_t size) {
  return NEXT(hsa_amd_vmem_address_free)(address, size) == 0 ? 0 : munmap(address, size);
}
