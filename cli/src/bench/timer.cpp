// Linked by `hipsan bench` into a program that runs on a GPU. Appends `NANOSECONDS KERNEL` for each
// dispatch to the file that HIPSAN_BENCH_TIMES names.
//
// The times are the GPU's own stamps, which HIP reports to a tracer. So every way of launching is
// seen, each kernel of a graph too, and no launch has to wait for another.

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

// HIP exports it for roctracer, and has no header for it.
extern "C" void hipRegisterTracerCallback(int (*)(uint32_t domain, uint32_t operation, void* record));

namespace {

// As in roctracer's prof_protocol.h.
const uint32_t kHipOperations = 2, kDispatch = 0;
const int kWanted = 0, kUnwanted = -1;

struct Activity {
  uint32_t domain, kind, operation;
  uint64_t correlation, begin, end;
  int device;
  uint64_t queue;
  const char* kernel;
};

int file;
unsigned reports;

// Without a record, HIP is asking whether to report such operations.
int report(uint32_t domain, uint32_t operation, void* record) {
  if (domain != kHipOperations || operation != kDispatch) return kUnwanted;
  const Activity* activity = static_cast<const Activity*>(record);
  if (!activity || !activity->kernel || activity->end < activity->begin) return kWanted;
  char time[24], end = '\n';
  size_t digits = snprintf(time, sizeof time, "%llu ", static_cast<unsigned long long>(activity->end - activity->begin));
  // One write keeps the line whole among other threads and processes.
  iovec line[] = {{time, digits}, {const_cast<char*>(activity->kernel), strlen(activity->kernel)}, {&end, 1}};
  if (writev(file, line, 3) < 0) {
    perror("hipsan: cannot write a kernel's time");
    _exit(2);
  }
  __atomic_add_fetch(&reports, 1, __ATOMIC_RELAXED);
  return kWanted;
}

// HIP reports on a thread of its own, which the program's last wait does not wait for.
void awaitReports() {
  const useconds_t kQuiet = 200000;
  unsigned before;
  do {
    before = __atomic_load_n(&reports, __ATOMIC_RELAXED);
    usleep(kQuiet);
  } while (__atomic_load_n(&reports, __ATOMIC_RELAXED) != before);
}

// Before the program's own constructors, which may launch. So the wait comes after its destructors.
__attribute__((constructor(101))) void start() {
  const char* path = getenv("HIPSAN_BENCH_TIMES");
  if (!path) return;
  file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file < 0) {
    perror(path);
    _exit(2);
  }
  hipRegisterTracerCallback(report);
  atexit(awaitReports);
}

}  // namespace
