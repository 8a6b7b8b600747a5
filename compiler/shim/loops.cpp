// LLVM's loop analyses and its cloning of code, which the C interface lacks. src/ir/loops.rs
// declares these functions, and the methods that call them say what they do.

#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/PostDominators.h"
#include "llvm/Analysis/ScalarEvolutionExpressions.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/LoopUtils.h"
#include "llvm/Transforms/Utils/SSAUpdater.h"
#include "llvm/Transforms/Utils/ScalarEvolutionExpander.h"

using namespace llvm;

namespace {

struct Loops {
  TargetLibraryInfoImpl libraryImpl;
  TargetLibraryInfo library;
  AssumptionCache assumptions;
  DominatorTree dominators;
  LoopInfo info;
  ScalarEvolution evolution;
  SCEVExpander expander;
  SmallVector<Loop *> innermost;
  std::optional<PostDominatorTree> postDominators;

  explicit Loops(Function &function)
      : libraryImpl(function.getParent()->getTargetTriple()), library(libraryImpl),
        assumptions(function), dominators(function), info(dominators),
        evolution(function, library, assumptions, dominators, info), expander(evolution, "", false) {
    for (Loop *loop : info.getLoopsInPreorder())
      if (loop->isInnermost() &&
          (loop->getLoopPreheader() || InsertPreheaderForLoop(loop, &dominators, &info, nullptr, false)))
        innermost.push_back(loop);
  }

  LLVMValueRef expand(const SCEV *expression, Loop *loop) {
    Instruction *position = loop->getLoopPreheader()->getTerminator();
    bool divides = SCEVExprContains(expression, [](const SCEV *part) {
      auto *division = dyn_cast<SCEVUDivExpr>(part);
      return division && !isa<SCEVConstant>(division->getRHS());
    });
    if (divides || !expander.isSafeToExpandAt(expression, position))
      return nullptr;
    return wrap(expander.expandCodeFor(expression, expression->getType(), position));
  }
};

} // namespace

extern "C" {

Loops *hipsan_loops_new(LLVMValueRef function) { return new Loops(*unwrap<Function>(function)); }

void hipsan_loops_delete(Loops *loops) { delete loops; }

LLVMBasicBlockRef hipsan_loop_preheader(Loops *loops, size_t loop) {
  return loop < loops->innermost.size() ? wrap(loops->innermost[loop]->getLoopPreheader()) : nullptr;
}

LLVMBasicBlockRef hipsan_loop_block(Loops *loops, size_t loop, size_t index) {
  ArrayRef<BasicBlock *> blocks = loops->innermost[loop]->getBlocks();
  return index < blocks.size() ? wrap(blocks[index]) : nullptr;
}

bool hipsan_is_available(Loops *loops, LLVMValueRef value, LLVMValueRef place) {
  return loops->dominators.dominates(unwrap(value), unwrap<Instruction>(place));
}

bool hipsan_repeats_without(Loops *loops, LLVMBasicBlockRef block, LLVMBasicBlockRef other) {
  Loop *loop = loops->info.getLoopFor(unwrap(block));
  return loop && !loop->contains(unwrap(other));
}

LLVMBasicBlockRef hipsan_next_in_chain(Loops *loops, LLVMBasicBlockRef handle) {
  BasicBlock *block = unwrap(handle);
  if (!loops->postDominators)
    loops->postDominators.emplace(*block->getParent());
  DomTreeNode *node = loops->postDominators->getNode(block);
  BasicBlock *next = node && node->getIDom() ? node->getIDom()->getBlock() : nullptr;
  bool runsAsOften = next && loops->dominators.isReachableFromEntry(next) && loops->dominators.dominates(block, next) &&
                     loops->info.getLoopFor(next) == loops->info.getLoopFor(block);
  return runsAsOften ? wrap(next) : nullptr;
}

LLVMValueRef hipsan_loop_max_repeats(Loops *loops, size_t index) {
  Loop *loop = loops->innermost[index];
  const SCEV *count = loops->evolution.getSymbolicMaxBackedgeTakenCount(loop);
  // All that is known of some loops is that their counter does not wrap.
  auto *constant = dyn_cast<SCEVConstant>(count);
  bool isVague = constant && constant->getAPInt().getActiveBits() > 24;
  return isa<SCEVCouldNotCompute>(count) || isVague ? nullptr : loops->expand(count, loop);
}

unsigned hipsan_loop_most_iterations(Loops *loops, size_t index) {
  return loops->evolution.getSmallConstantMaxTripCount(loops->innermost[index]);
}

bool hipsan_loop_recurrence(Loops *loops, size_t index, LLVMValueRef value, LLVMValueRef *start,
                            int64_t *constant, LLVMValueRef *step) {
  Loop *loop = loops->innermost[index];
  ScalarEvolution &evolution = loops->evolution;
  if (!evolution.isSCEVable(unwrap(value)->getType()))
    return false;
  auto *recurrence = dyn_cast<SCEVAddRecExpr>(evolution.getSCEV(unwrap(value)));
  if (!recurrence || recurrence->getLoop() != loop || !recurrence->isAffine())
    return false;
  const SCEV *first = recurrence->getStart(), *leading = first;
  while (isa<SCEVAddExpr, SCEVAddRecExpr>(leading))
    leading = leading->operands().front();
  *constant = 0;
  auto *known = dyn_cast<SCEVConstant>(leading);
  if (known && known->getAPInt().isSignedIntN(32) && !first->getType()->isPointerTy()) {
    *constant = known->getAPInt().getSExtValue();
    first = evolution.getMinusSCEV(first, known);
  }
  *start = loops->expand(first, loop);
  *step = loops->expand(recurrence->getStepRecurrence(evolution), loop);
  return *start && *step;
}

LLVMBasicBlockRef hipsan_clone_region(LLVMBasicBlockRef *handles, size_t count, LLVMValueRef *values,
                                      size_t valueCount) {
  SmallVector<BasicBlock *> region, clones;
  ValueToValueMapTy map;
  for (LLVMBasicBlockRef handle : ArrayRef(handles, count)) {
    BasicBlock *block = region.emplace_back(unwrap(handle));
    map[block] = clones.emplace_back(CloneBasicBlock(block, map, "", block->getParent()));
    clones.back()->moveBefore(region.front());
  }
  remapInstructionsInBlocks(clones, map);
  SmallPtrSet<BasicBlock *, 8> inside(region.begin(), region.end());
  for (auto [block, clone] : zip(region, clones))
    for (BasicBlock *exit : successors(block))
      if (!inside.contains(exit))
        for (PHINode &phi : exit->phis()) {
          Value *value = phi.getIncomingValueForBlock(block), *cloned = map.lookup(value);
          phi.addIncoming(cloned ? cloned : value, clone);
        }
  for (auto [block, clone] : zip(region, clones))
    for (Instruction &instruction : *block) {
      SmallVector<Use *> outside;
      for (Use &use : instruction.uses()) {
        auto *user = cast<Instruction>(use.getUser());
        auto *phi = dyn_cast<PHINode>(user);
        if (!inside.contains(phi ? phi->getIncomingBlock(use) : user->getParent()))
          outside.push_back(&use);
      }
      if (outside.empty())
        continue;
      SSAUpdater updater;
      updater.Initialize(instruction.getType(), instruction.getName());
      updater.AddAvailableValue(block, &instruction);
      updater.AddAvailableValue(clone, map[&instruction]);
      for (Use *use : outside)
        updater.RewriteUse(*use);
    }
  for (LLVMValueRef &value : MutableArrayRef(values, valueCount))
    value = wrap(static_cast<Value *>(map[unwrap(value)]));
  return wrap(clones.front());
}

} // extern "C"
