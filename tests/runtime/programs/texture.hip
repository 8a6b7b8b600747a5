// Uses a texture, as far as the architecture has any.
#include "scenario.h"

__global__ void fetch(hipTextureObject_t texture, int* out) {
#if !__HIP_NO_IMAGE_SUPPORT
  *out = tex1Dfetch<int>(texture, 0);
#endif
}

// Argument: whether the texture is made first.
void useTexture() {
  hipResourceDesc resource = {hipResourceTypeLinear};
  resource.res.linear = {newCell(), hipCreateChannelDesc<int>(), sizeof(int)};
  hipTextureDesc description = {};
  hipTextureObject_t texture = nullptr;
  if (arguments[0] == std::string("made")) {
    EXPECT(hipCreateTextureObject(&texture, &resource, &description, nullptr) == hipErrorNotSupported);
  }
  fetch<<<1, 1>>>(texture, newCell());
  waitForKernels();
}

int main(int argc, char** argv) { return runScenario(argc, argv, {{"fetch", useTexture}}); }
