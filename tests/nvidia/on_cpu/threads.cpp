// Runs a kernel's threads in turns on the caller's, and supplies what retarget.rs has put in place of NVIDIA's
// instructions. Blocks run one after the other, so they can all use the same shared variables.
#include <sys/mman.h>
#include <ucontext.h>

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "launch.h"

// The linker's names for the ends of two sections.
extern "C" [[gnu::weak]] char __start_cpu_shared[], __stop_cpu_shared[], __start_cpu_constant[], __stop_cpu_constant[];

namespace {

constexpr unsigned kMaxThreads = 1024, kLanes = 32;
constexpr size_t kStackBytes = 1 << 20;

enum class State { kReady, kAtBarrier, kDone };

struct Thread {
  ucontext_t context;
  State state;
  // A lane can be one shuffle ahead of another, so it keeps its last two values.
  unsigned shuffles;
  float offered[2];
};

// Far from the program's own memory, as the GPU's window for local memory is.
char* const stacks = static_cast<char*>(
    mmap(nullptr, kMaxThreads * kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
Thread threads[kMaxThreads];
ucontext_t scheduler;
Launch launch;
unsigned launchNumber, blockNumber, current;
bool hasTrapped;

void leave(State state) {
  threads[current].state = state;
  swapcontext(&threads[current].context, &scheduler);
}

void runThread() {
  launch.entry(launch.arguments);
  leave(State::kDone);
}

unsigned volume(const unsigned (&sides)[3]) { return sides[0] * sides[1] * sides[2]; }

unsigned coordinate(unsigned number, const unsigned (&sides)[3], int axis) {
  for (int below = 0; below < axis; ++below) number /= sides[below];
  return number % sides[axis];
}

void runBlock() {
  const unsigned count = volume(launch.block);
  for (unsigned number = 0; number < count; ++number) {
    Thread& thread = threads[number] = {};
    getcontext(&thread.context);
    thread.context.uc_stack = {stacks + number * kStackBytes, 0, kStackBytes};
    makecontext(&thread.context, runThread, 0);
  }
  for (unsigned done = 0; done < count;) {
    unsigned waiting = done = 0;
    for (current = 0; current < count; ++current) {
      if (threads[current].state == State::kReady) swapcontext(&scheduler, &threads[current].context);
      if (hasTrapped) return;
      done += threads[current].state == State::kDone;
      waiting += threads[current].state == State::kAtBarrier;
    }
    for (unsigned number = 0; done + waiting == count && number < count; ++number)
      if (threads[number].state == State::kAtBarrier) threads[number].state = State::kReady;
  }
}

bool liesIn(const char* pointer, const char* start, const char* end) { return start <= pointer && pointer < end; }

}  // namespace

bool cpu_run(const Launch& wanted) {
  launch = wanted;
  ++launchNumber;
  hasTrapped = false;
  for (blockNumber = 0; blockNumber < volume(launch.grid) && !hasTrapped; ++blockNumber) runBlock();
  return !hasTrapped;
}

#define AXIS(name, axis)                                                                             \
  unsigned cpu_read_ptx_sreg_tid_##name() { return coordinate(current, launch.block, axis); }        \
  unsigned cpu_read_ptx_sreg_ctaid_##name() { return coordinate(blockNumber, launch.grid, axis); }   \
  unsigned cpu_read_ptx_sreg_ntid_##name() { return launch.block[axis]; }                            \
  unsigned cpu_read_ptx_sreg_nctaid_##name() { return launch.grid[axis]; }

extern "C" {

AXIS(x, 0)
AXIS(y, 1)
AXIS(z, 2)
unsigned cpu_read_ptx_sreg_gridid() { return launchNumber; }
unsigned cpu_dynamic_shared_bytes() { return launch.dynamicSharedBytes; }

// Each lane runs alone, as it may since Volta.
unsigned cpu_activemask() { return 1u << current % kLanes; }
unsigned cpu_read_ptx_sreg_lanemask_lt() { return cpu_activemask() - 1; }

bool cpu_isspacep_local(const char* pointer) { return liesIn(pointer, stacks, stacks + kMaxThreads * kStackBytes); }
bool cpu_isspacep_shared(const char* pointer) { return liesIn(pointer, __start_cpu_shared, __stop_cpu_shared); }
bool cpu_isspacep_const(const char* pointer) { return liesIn(pointer, __start_cpu_constant, __stop_cpu_constant); }

void cpu_nanosleep(unsigned) { leave(State::kReady); }
void cpu_barrier_cta_sync_aligned_all(unsigned) { leave(State::kAtBarrier); }

void cpu_trap() {
  hasTrapped = true;
  leave(State::kDone);
}

void cpu_ubsantrap() { cpu_trap(); }
void cpu_assertfail() { cpu_trap(); }

// For whole warps.
float cpu_shfl_sync_bfly_f32(unsigned, float value, unsigned flipped, unsigned) {
  Thread &own = threads[current], &other = threads[current ^ flipped];
  const unsigned turn = own.shuffles++;
  own.offered[turn % 2] = value;
  Thread* const warp = &threads[current / kLanes * kLanes];
  for (unsigned lane = 0; lane < kLanes; ++lane)
    while (warp[lane].shuffles <= turn) leave(State::kReady);
  return other.offered[turn % 2];
}

float cpu_ex2_approx_ftz_f32(float x) { return exp2f(x); }
float cpu_rsqrt_approx_f(float x) { return 1 / sqrtf(x); }
float cpu_saturate_f(float x) { return fminf(fmaxf(x, 0), 1); }
unsigned cpu_leading_zeros(unsigned x) { return x ? __builtin_clz(x) : -1; }

float cpu_fma_rm_f(float a, float b, float c) {
  const double exact = fma(double(a), b, c);
  const float nearest = exact;
  return nearest > exact ? nextafterf(nearest, -INFINITY) : nearest;
}

int cpu_dot_of_bytes(int a, int b, int sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += int8_t(a >> shift) * int8_t(b >> shift);
  return sum;
}

}  // extern "C"
