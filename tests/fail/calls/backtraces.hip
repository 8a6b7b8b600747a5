// The stack is whole through inlined, real, indirect and virtual calls, and names the call that went wrong.
// expect: heap-buffer-overflow at=leaf callers=inlined,real,second-call access=read offset=24 thread=5,0,0
// expect: heap-buffer-overflow at=target callers=indirect,dispatch access=write offset=24 thread=6,0,0
// expect: heap-buffer-overflow at=override callers=virtual,consult access=read offset=24 thread=3,0,0
#include "../../support.h"

__device__ __forceinline__ int leaf(const int* data, int i) {
  return data[i];  // <- leaf
}

__device__ __noinline__ int twice(const int* data, int i) {
  return 2 * leaf(data, i);  // <- inlined
}

__device__ __forceinline__ int twicePlusOne(const int* data, int i) {
  return twice(data, i) + 1;  // <- real
}

__global__ void direct(const int* data, int* out) {
  int first = twicePlusOne(data, threadIdx.x);
  int second = twicePlusOne(data, threadIdx.x + 1);  // <- second-call
  out[threadIdx.x] = first + second;
}

using Setter = void (*)(int*, int);

__device__ void setFirst(int* data, int) { data[0] = 1; }

__device__ void setOwn(int* data, int i) {
  data[i] = 2;  // <- target
}

__device__ Setter setters[2] = {setFirst, setOwn};

__device__ __noinline__ int runSetter(int which, int* data) {
  setters[which](data, threadIdx.x);  // <- indirect
  return which + 1;
}

__global__ void indirect(int which, int* data, int* out) {
  out[threadIdx.x] = runSetter(which, data);  // <- dispatch
}

struct Sampler {
  __device__ virtual int sample(const int* data, int i) const { return data[i]; }
};

struct StridedSampler : Sampler {
  __device__ int sample(const int* data, int i) const override {
    return data[2 * i];  // <- override
  }
};

__device__ __noinline__ int sampleOwn(const Sampler& sampler, const int* data) {
  return sampler.sample(data, threadIdx.x) + 1;  // <- virtual
}

__global__ void polymorphic(bool strided, const int* data, int* out) {
  Sampler dense;
  StridedSampler sparse;
  out[threadIdx.x] = sampleOwn(strided ? sparse : dense, data);  // <- consult
}

int main() {
  DeviceArray<int> out(7);
  int* data;
  CHECK(hipMalloc(&data, 6 * sizeof(int)));
  CHECK(hipMemset(data, 0, 6 * sizeof(int)));
  direct<<<1, 6>>>(data, out);
  indirect<<<1, 7>>>(1, data, out);
  polymorphic<<<1, 4>>>(true, data, out);
  waitForKernels();
  CHECK(hipFree(data));
}
