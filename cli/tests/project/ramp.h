#pragma once

// Fills `length` numbers on the GPU with 0, 1, 2... and returns the last. Below 64 it overflows.
extern "C" int ramp(int length);
