// What the branches and loops around an instruction imply for a value. src/ir/ranges.rs declares this.

#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/LazyValueInfo.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace {

struct Ranges {
  TargetLibraryInfoImpl libraryImpl;
  TargetLibraryInfo library;
  AssumptionCache assumptions;
  DominatorTree dominators;
  LoopInfo loops;
  ScalarEvolution evolution;
  LazyValueInfo branches;

  explicit Ranges(Function &function)
      : libraryImpl(function.getParent()->getTargetTriple()), library(libraryImpl), assumptions(function),
        dominators(function), loops(dominators), evolution(function, library, assumptions, dominators, loops),
        branches(&assumptions, &function.getDataLayout()) {}

  // LLVM applies what a branch says of `x` to `x + 1` only if that is computed behind the branch.
  ConstantRange at(Value *value, Instruction *place, unsigned depth) {
    ConstantRange range = branches.getConstantRange(value, place, /*UndefAllowed=*/false);
    range = range.intersectWith(evolution.getSignedRange(evolution.getSCEV(value)), ConstantRange::Signed);
    auto operand = [&](unsigned index) { return at(cast<User>(value)->getOperand(index), place, depth - 1); };
    if (auto *binary = dyn_cast<BinaryOperator>(value); binary && depth > 0)
      return range.intersectWith(operand(0).binaryOp(binary->getOpcode(), operand(1)), ConstantRange::Signed);
    if (isa<SExtInst, ZExtInst>(value) && depth > 0)
      return range.intersectWith(operand(0).castOp(cast<CastInst>(value)->getOpcode(), range.getBitWidth()),
                                 ConstantRange::Signed);
    return range;
  }
};

} // namespace

extern "C" {

Ranges *hipsan_ranges_new(LLVMValueRef function) { return new Ranges(*unwrap<Function>(function)); }

void hipsan_ranges_delete(Ranges *ranges) { delete ranges; }

void hipsan_signed_range_at(Ranges *ranges, LLVMValueRef value, LLVMValueRef place, int64_t *min, int64_t *max) {
  constexpr unsigned Depth = 3;
  ConstantRange range = ranges->at(unwrap(value), unwrap<Instruction>(place), Depth);
  if (range.isEmptySet())
    range = ConstantRange::getFull(range.getBitWidth());
  *min = range.getSignedMin().trySExtValue().value_or(INT64_MIN);
  *max = range.getSignedMax().trySExtValue().value_or(INT64_MAX);
}

} // extern "C"
