// Each argument names one thing to do, in order.
#include <hip/hip_runtime.h>

#include <csignal>
#include <cstdio>
#include <string>

__global__ void fine(int* numbers) { numbers[0] = 0; }
__global__ void after(int* numbers) { numbers[4 + threadIdx.x] = 1; }
__global__ void before(int* numbers) { numbers[-1] = 2; }
__global__ void stop() { __builtin_trap(); }

__global__ void race(volatile int* numbers) {
  if (threadIdx.x == 0) numbers[0] = 1;
  if (threadIdx.x == 64) numbers[1] = numbers[0];
}

__global__ void search(int* numbers) {
  int at = 4;
  while (numbers[at] != 7) ++at;
  numbers[0] = at;
}

// Its report is larger than a pipe keeps in one piece.
template <int... Numbers>
__global__ void wordy(int* numbers) { numbers[5] = sizeof...(Numbers); }
template <int... Numbers>
void launch_wordy(int* numbers, std::integer_sequence<int, Numbers...>) { wordy<Numbers...><<<1, 1>>>(numbers); }

std::ptrdiff_t gap_to_next_allocation(int* numbers) {
  char* next;
  return hipMalloc(&next, 1) == hipSuccess ? std::abs(next - reinterpret_cast<char*>(numbers)) : 0;
}

int main(int count, char** arguments) {
  int* numbers;
  if (hipMalloc(&numbers, 4 * sizeof(int)) != hipSuccess) return 3;
  for (int i = 1; i < count; i++) {
    std::string step = arguments[i];
    if (step == "fine") fine<<<1, 1>>>(numbers);
    if (step == "after") after<<<1, 3>>>(numbers);
    if (step == "before") before<<<1, 1>>>(numbers);
    if (step == "race") race<<<1, 128>>>(numbers);
    if (step == "search") search<<<1, 1>>>(numbers);
    if (step == "stop") stop<<<1, 1>>>();
    if (step == "wordy") launch_wordy(numbers, std::make_integer_sequence<int, 1500>());
    if (step == "gap") std::printf("gap %td\n", gap_to_next_allocation(numbers));
    if (step == "free") (void)hipFree(numbers);
    if (step == "free-inside") (void)hipFree(numbers + 1);
    if (step == "die") std::raise(SIGKILL);
    (void)hipDeviceSynchronize();
    std::printf("did %s\n", step.c_str());
  }
}
