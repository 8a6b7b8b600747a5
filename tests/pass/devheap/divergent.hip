// Any subset of a wave may allocate, each lane its own size, and another kernel may free.
#include "../../support.h"

struct Node {
  Node* next;
  int length;
  int* values;
};

__global__ void build(Node** lists) {
  int id = blockIdx.x * blockDim.x + threadIdx.x;
  Node* list = nullptr;
  for (int k = 0; k < id % 4; ++k) {
    int length = 1 + (id * 7 + k * 31) % 90;
    int* values = id % 3 ? static_cast<int*>(malloc(length * sizeof(int))) : new int[length];
    for (int i = 0; i < length; ++i) values[i] = id;
    list = new Node{list, length, values};
  }
  lists[id] = list;
}

// Each thread takes down a list that another has built.
__global__ void takeDown(Node** lists, int* intactNodes) {
  int id = gridDim.x * blockDim.x - 1 - (blockIdx.x * blockDim.x + threadIdx.x);
  for (Node* node = lists[id]; node;) {
    bool intact = reinterpret_cast<size_t>(node->values) % 16 == 0;
    for (int i = 0; i < node->length; ++i) intact &= node->values[i] == id;
    intactNodes[id] += intact;
    if (id % 3)
      free(node->values);
    else
      delete[] node->values;
    Node* next = node->next;
    delete node;
    node = next;
  }
  // A quarter of the lists are empty, and freeing null does nothing.
  if (id % 4 == 0) free(lists[id]);
}

// A program may count on a heap that is large without being asked.
__global__ void largeBlocks(size_t bytes, char** blocks, int* succeeded) {
  char* block = blocks[threadIdx.x] = static_cast<char*>(malloc(bytes));
  if (block) block[bytes - 1] = 1;
  __syncthreads();
  if (block) atomicAdd(succeeded, blocks[threadIdx.x][bytes - 1]);
  free(block);
}

int main() {
  DeviceArray<Node*> lists(300);
  DeviceArray<int> intactNodes(300);
  build<<<3, 100>>>(lists);
  takeDown<<<3, 100>>>(lists, intactNodes);
  std::vector<int> got = intactNodes.read();
  for (int id = 0; id < 300; ++id) EXPECT(got[id] == id % 4);

#ifdef __HIP_PLATFORM_AMD__
  const size_t bytes = 3 << 20;
#else
  const size_t bytes = 300 << 10;
#endif
  DeviceArray<char*> blocks(8);
  DeviceArray<int> succeeded(1);
  largeBlocks<<<1, 8>>>(bytes, blocks, succeeded);
  EXPECT(succeeded.read()[0] == 8);
  puts("ok");
}
