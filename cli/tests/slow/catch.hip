// Two tests overflow on the same line. fixture.h comes from the manual.
#ifndef __HIP_DEVICE_COMPILE__
#define CATCH_CONFIG_MAIN
#endif
#include <hip/hip_runtime.h>

#include <catch2/catch.hpp>

#include "fixture.h"

__global__ void store(int* values, int index) { values[index] = 1; }

static void storeInto(int count, int index) {
  int* values;
  REQUIRE(hipMalloc(&values, count * sizeof(int)) == hipSuccess);
  store<<<1, 1>>>(values, index);
}

TEST_CASE_METHOD(Checked, "first") { storeInto(1, 1); }
TEST_CASE_METHOD(Checked, "fits") { storeInto(2, 1); }
TEST_CASE_METHOD(Checked, "second") { storeInto(3, 3); }
