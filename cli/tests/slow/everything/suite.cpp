#include <hip/hip_runtime.h>
#include <hipsan/gtest.h>

extern "C" int count_devices_and_threads();

__global__ void store(int* values, int index) { values[index] = 1; }

// It leaves the kernel running.
static void storeInto(int count, int index) {
  int* values;
  ASSERT_EQ(hipMalloc(&values, count * sizeof(int)), hipSuccess);
  store<<<1, 1>>>(values, index);
}

TEST(Host, HasOpenMpAndBuiltins) {
  volatile float value = 1.5f;
  volatile __bf16 narrow = value;
  EXPECT_EQ(float(narrow), 1.5f);
  EXPECT_EQ(count_devices_and_threads(), 4);
}

TEST(Store, First) { storeInto(1, 1); }
TEST(Store, Fits) { storeInto(2, 1); }
TEST(Store, Second) { storeInto(3, 3); }

TEST(Store, ThenSkips) {
  storeInto(4, 4);
  GTEST_SKIP();
}
