// HIP's 8-bit floats and bfloat16 convert on the GPU as they do on the host, whichever instructions the GPU has for them.
// targets: amd
// run: --check init
#include <hip/hip_bf16.h>
#include <hip/hip_fp8.h>

#include "../../support.h"

struct Converted {
  float e4m3, e5m2, brain;
};

// Each GPU has only one of the two encodings.
__host__ __device__ Converted convert(float value, bool fnuz) {
  const __hip_fp8_interpretation_t formats[] = {fnuz ? __HIP_E4M3_FNUZ : __HIP_E4M3, fnuz ? __HIP_E5M2_FNUZ : __HIP_E5M2};
  float results[2];
  for (int i = 0; i < 2; ++i) {
    const __hip_fp8_storage_t byte = __hip_cvt_float_to_fp8(value, __HIP_SATFINITE, formats[i]);
    results[i] = __half(__hip_cvt_fp8_to_halfraw(byte, formats[i]));
  }
  return {results[0], results[1], __hip_bfloat16(value)};
}

__global__ void convertAll(const float* values, Converted* results, int* fnuz) {
#ifdef __gfx942__
  *fnuz = true;
#else
  *fnuz = false;
#endif
  results[threadIdx.x] = convert(values[threadIdx.x], *fnuz);
}

int main() {
  std::vector<float> values(256);
  for (int i = 0; i < 256; ++i) values[i] = ldexpf(i % 2 ? 32 + i % 31 : -32 - i % 31, i / 7 - 24);
  DeviceArray<float> onDevice(values);
  DeviceArray<Converted> results(256);
  DeviceArray<int> fnuz(1);
  convertAll<<<1, 256>>>(onDevice, results, fnuz);
  const std::vector<Converted> got = results.read();
  const bool isFnuz = fnuz.read()[0];
  for (int i = 0; i < 256; ++i) {
    const Converted expected = convert(values[i], isFnuz);
    EXPECT(got[i].e4m3 == expected.e4m3 && got[i].e5m2 == expected.e5m2 && got[i].brain == expected.brain);
  }
  puts("ok");
}
