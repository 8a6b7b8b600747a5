// What the branches and loops around an instruction imply for a value. src/ir/ranges.rs declares this.

#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/LazyValueInfo.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/PatternMatch.h"

using namespace llvm;
using namespace llvm::PatternMatch;

namespace {

// Ranges that are taken for granted.
using Premises = SmallDenseMap<Value *, ConstantRange>;

// The value that a comparison with a constant is about, and the range in which that holds.
std::optional<std::pair<Value *, ConstantRange>> regionOf(Value *comparison) {
  CmpPredicate predicate;
  Value *value;
  const APInt *constant;
  if (!match(comparison, m_ICmp(predicate, m_Value(value), m_APInt(constant))))
    return std::nullopt;
  return std::pair(value, ConstantRange::makeExactICmpRegion(predicate, *constant));
}

// What is known of `x + 1`, or of `x` made wider, is known of `x` too.
void assume(Premises &premises, Value *value, const ConstantRange &range) {
  ConstantRange &known = premises.try_emplace(value, range).first->second;
  known = known.intersectWith(range);
  Value *inner;
  const APInt *added;
  if (match(value, m_Add(m_Value(inner), m_APInt(added))))
    assume(premises, inner, range.subtract(*added));
  else if (match(value, m_ZExtOrSExt(m_Value(inner))))
    assume(premises, inner, range.truncate(inner->getType()->getIntegerBitWidth()));
}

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
  ConstantRange at(Value *value, Instruction *place, unsigned depth, const Premises &premises = Premises()) {
    ConstantRange range = branches.getConstantRange(value, place, /*UndefAllowed=*/false);
    range = range.intersectWith(evolution.getSignedRange(evolution.getSCEV(value)), ConstantRange::Signed);
    if (auto known = premises.find(value); known != premises.end())
      range = range.intersectWith(known->second, ConstantRange::Signed);
    auto operand = [&](unsigned index) { return at(cast<User>(value)->getOperand(index), place, depth - 1, premises); };
    if (auto *binary = dyn_cast<BinaryOperator>(value); binary && depth > 0)
      return range.intersectWith(operand(0).binaryOp(binary->getOpcode(), operand(1)), ConstantRange::Signed);
    if (isa<SExtInst, ZExtInst, TruncInst>(value) && depth > 0)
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

bool hipsan_implies(Ranges *ranges, LLVMValueRef *comparisons, size_t count, LLVMValueRef conclusion, LLVMValueRef place) {
  constexpr unsigned Depth = 5;
  Premises premises;
  for (LLVMValueRef comparison : ArrayRef(comparisons, count))
    if (auto region = regionOf(unwrap(comparison)))
      assume(premises, region->first, region->second);
  auto wanted = regionOf(unwrap(conclusion));
  if (!wanted)
    return false;
  ConstantRange range = ranges->at(wanted->first, unwrap<Instruction>(place), Depth, premises);
  return !range.isEmptySet() && wanted->second.contains(range);
}

bool hipsan_result_lasts(Ranges *ranges, LLVMValueRef from, LLVMValueRef to) {
  Instruction *first = unwrap<Instruction>(from), *second = unwrap<Instruction>(to);
  Loop *loop = ranges->loops.getLoopFor(first->getParent());
  return first != second && ranges->dominators.isReachableFromEntry(second->getParent()) &&
         ranges->dominators.dominates(first, second) && (!loop || loop->contains(second));
}

} // extern "C"
