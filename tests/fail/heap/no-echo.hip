// A pointer is loaded from beyond its table. What is then done through it is not reported too.
// expect: heap-buffer-overflow access=read size=8 object-size=16 offset=16 thread=2,0,0 count=1
#include "../../support.h"

struct Node {
  Node* next;
  int visits;
};

__global__ void visit(Node* const* lists) {
  Node* node = lists[threadIdx.x];  // <- here
  for (; node; node = node->next) ++node->visits;
}

int main() {
  DeviceArray<Node*> lists(2);
  visit<<<1, 3>>>(lists);
  waitForKernels();
}
