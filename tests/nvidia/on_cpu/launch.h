// What cuda.cpp asks of the library that holds a program's kernels.
#pragma once

struct Launch {
  // Calls the kernel with these arguments.
  void (*entry)(void**);
  void** arguments;
  unsigned grid[3], block[3];
  unsigned dynamicSharedBytes;
};

// False if a thread has trapped.
extern "C" bool cpu_run(const Launch& launch);
