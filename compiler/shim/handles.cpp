// Tells src/ir/handle.rs when LLVM erases a value that it has a handle of.

#include <deque>

#include "llvm/IR/ValueHandle.h"

using namespace llvm;

namespace {

struct Watch final : CallbackVH {
  void (*erased)(LLVMValueRef);

  Watch(Value *value, void (*erased)(LLVMValueRef)) : CallbackVH(value), erased(erased) {}

  void deleted() override {
    erased(wrap(getValPtr()));
    CallbackVH::deleted();
  }
};

thread_local std::deque<Watch> watches;

} // namespace

extern "C" {

void hipsan_watch(LLVMValueRef value, void (*erased)(LLVMValueRef)) { watches.emplace_back(unwrap(value), erased); }

void hipsan_stop_watching() { watches.clear(); }

} // extern "C"
