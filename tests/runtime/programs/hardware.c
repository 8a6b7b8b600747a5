// Lies between the runtime and the emulator. It counts the runtime's copies, each of which is a round trip on a GPU,
// and after a page fault it lets none finish, as a GPU would not whose queues the driver has stopped.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <unistd.h>

typedef int (*Handler)(const void* event, void* data);

static _Atomic int copies, hasFaulted;
static Handler theirHandler;

int copiesSoFar(void) { return copies; }

static int onFault(const void* event, void* data) {
  hasFaulted = 1;
  return theirHandler(event, data);
}

int hsa_amd_register_system_event_handler(Handler handler, void* data) {
  int (*real)(Handler, void*) = dlsym(RTLD_NEXT, __func__);
  theirHandler = handler;
  return real(onFault, data);
}

int hsa_memory_copy(void* to, const void* from, size_t size) {
  int (*real)(void*, const void*, size_t) = dlsym(RTLD_NEXT, __func__);
  while (hasFaulted) pause();
  ++copies;
  return real(to, from, size);
}
