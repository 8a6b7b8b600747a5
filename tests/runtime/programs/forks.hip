// Forks at moments when other threads, or the forking one, are inside the runtime.
#include <fcntl.h>
#include <hipsan.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "scenario.h"

__global__ void store(int* values, int index) { values[index] = 1; }

int statusOf(pid_t child) {
  int status;
  while (waitpid(child, &status, 0) != child) EXPECT(errno == EINTR);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

// Each is a way for a child to spend its life, with the status that its parent must see.
const std::pair<void (*)(int* cell), int> kLives[] = {
    {[](int*) { exit(3); }, 3},
    {[](int*) { _exit(4); }, 4},
    {[](int*) { quick_exit(5); }, 5},
    {[](int*) { execlp("true", "true", nullptr); }, 0},
    {[](int*) { abort(); }, -SIGABRT},
    {[](int*) { *static_cast<volatile int*>(nullptr) = 0; }, -SIGSEGV},
    // An allocator of the program's goes on working in the child.
    {[](int* cell) {
       hipsan_mark_allocated(cell, 4, 4);
       hipsan_set_name(cell, "child's");
       exit(6);
     },
     6},
    {[](int* cell) {
       hipsan_set_name(cell, "child's");
       const pid_t grandchild = fork();
       if (grandchild == 0) hipsan_set_name(cell, "grandchild's"), exit(7);
       exit(statusOf(grandchild));
     },
     7},
};

void forkEveryKindOfChild(int* cell) {
  for (const auto& [live, expected] : kLives) {
    const pid_t child = fork();
    if (child == 0) {
      const rlimit none = {};
      setrlimit(RLIMIT_CORE, &none);
      // It turns a hang into a failure, and is no target for speed.
      alarm(120);
      live(cell);
    }
    const int status = statusOf(child);
    if (status != expected) printf("a child gave %d instead of %d\n", status, expected), fflush(stdout), _exit(9);
  }
}

void busy() {
  void (*const chores[])(hipStream_t) = {
      [](hipStream_t stream) {
        int* block;
        CHECK(hipMalloc(&block, 40));
        store<<<1, 1, 0, stream>>>(block, 9);
        CHECK(hipFree(block));
      },
      [](hipStream_t stream) {
        int* block;
        CHECK(hipMallocAsync(&block, 40, stream));
        store<<<1, 1, 0, stream>>>(block, 9);
        CHECK(hipFreeAsync(block, stream));
        CHECK(hipStreamSynchronize(stream));
      },
      [](hipStream_t stream) {
        int* block;
        CHECK(hipHostMalloc(&block, 40));
        store<<<1, 1, 0, stream>>>(block, 9);
        CHECK(hipHostFree(block));
      },
  };
  int* cell = newCell();
  store<<<1, 1>>>(cell, 1);
  waitForKernels();
  std::atomic<bool> isDone = false;
  std::atomic<size_t> working = 0;
  std::vector<std::thread> threads;
  for (auto chore : chores)
    threads.emplace_back([&, chore, stream = newStream()] {
      for (chore(stream), ++working; !isDone;) chore(stream);
    });
  while (working < threads.size()) usleep(1000);
  for (int round = atoi(arguments[0]); round > 0; --round) forkEveryKindOfChild(cell);
  isDone = true;
  for (std::thread& thread : threads) thread.join();
  store<<<1, 1>>>(cell, 1);
  waitForKernels();
}

std::atomic<int> handlersChild = 0;

// A thread is kept in the middle of a report, since stderr is a full pipe.
void stuck() {
  int *cell = newCell(), *freed = newCell(), ends[2];
  store<<<1, 1>>>(cell, 0);
  CHECK(hipFree(freed));
  EXPECT(pipe2(ends, O_NONBLOCK) == 0);
  while (write(ends[1], "x", 1) == 1) continue;
  const int errors = dup(2);
  EXPECT(fcntl(ends[1], F_SETFL, 0) == 0 && dup2(ends[1], 2) == 2);
  std::atomic<bool> hasReported = false;
  std::thread reporter([&] { hasReported = hipFree(freed) == hipErrorInvalidValue; });
  // A finding is saved before it is printed.
  for (struct stat saved; stat(getenv("REPORT"), &saved) != 0 || saved.st_size == 0;) usleep(1000);

  forkEveryKindOfChild(cell);
  // As a crash handler does that starts a debugger.
  signal(SIGUSR1, [](int) {
    const pid_t child = fork();
    if (child == 0) _exit(8);
    handlersChild = child;
  });
  pthread_kill(reporter.native_handle(), SIGUSR1);
  while (handlersChild == 0) usleep(1000);
  EXPECT(statusOf(handlersChild) == 8 && !hasReported);

  for (char bytes[4096]; !hasReported;) (void)!read(ends[0], bytes, sizeof bytes);
  reporter.join();
  dup2(errors, 2);
}

int main(int argc, char** argv) { return runScenario(argc, argv, {{"busy", busy}, {"stuck", stuck}}); }
