// Takes the flags out of the forks between checked and unchecked code.
//
// LLVM's amdgcn back end rewrites `if (safe) fast else slow` as `if (!safe) slow; if (flag) fast`,
// so that lanes could part. Ours never do. The flag would cost three instructions at each check, and
// keep the values of both sides alive together. So this runs right after that rewrite, and undoes it.
//
// So it does where a program's own uniform branch goes around a call. A checked callee may leave no
// scalar register alone, and what only the other side needs would be spilled.

#include "llvm/IR/Constants.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/Pass.h"
#include "llvm/Transforms/Utils/SSAUpdater.h"

using namespace llvm;

namespace {

// By now, a branch that lanes may disagree on tests the result of an intrinsic.
bool branchesUniformly(const BasicBlock *block) {
  auto *branch = dyn_cast<BranchInst>(block->getTerminator());
  return branch && branch->isConditional() && branch->hasMetadata("amdgpu.uniform");
}

bool isFork(const BasicBlock *block) {
  return block->getParent()->hasFnAttribute("hipsan-forks") && block->getTerminator()->hasMetadata(LLVMContext::MD_prof);
}

bool callsProgram(const BasicBlock *block) {
  return !block->getParent()->hasOptNone() && any_of(*block, [](const Instruction &it) {
    const Function *callee = isa<CallInst>(it) ? cast<CallInst>(it).getCalledFunction() : nullptr;
    return callee && !callee->isIntrinsic() && !callee->getName().starts_with("__hipsan");
  });
}

// The flag of a block that does nothing but send each of its two predecessors another way.
PHINode *flagOf(BasicBlock &block) {
  auto *branch = dyn_cast<BranchInst>(block.getFirstNonPHIIt());
  auto *flag = branch && branch->isConditional() ? dyn_cast<PHINode>(branch->getCondition()) : nullptr;
  if (!flag || flag->getParent() != &block || flag->getNumIncomingValues() != 2 ||
      !branch->hasMetadata("amdgpu.uniform") || branch->getSuccessor(0) == branch->getSuccessor(1) ||
      is_contained(branch->successors(), &block))
    return nullptr;
  Value *first = flag->getIncomingValue(0), *second = flag->getIncomingValue(1);
  bool isDecided = isa<ConstantInt>(first) && isa<ConstantInt>(second) && first != second;
  auto isWorthIt = [&](unsigned side) {
    const BasicBlock *from = flag->getIncomingBlock(side);
    return branchesUniformly(from) && (isFork(from) || callsProgram(flag->getIncomingBlock(1 - side)));
  };
  return isDecided && (isWorthIt(0) || isWorthIt(1)) ? flag : nullptr;
}

// Gives each predecessor a block of its own, which leads straight to where the flag would send it.
void bypass(BasicBlock &block, PHINode &flag) {
  auto *branch = cast<BranchInst>(block.getTerminator());
  BasicBlock *ways[2];
  for (unsigned side : {0, 1}) {
    BasicBlock *to = branch->getSuccessor(cast<ConstantInt>(flag.getIncomingValue(side))->isZero());
    ways[side] = BasicBlock::Create(block.getContext(), "", block.getParent(), &block);
    BranchInst::Create(to, ways[side])->copyMetadata(*branch, {LLVMContext::MD_dbg});
    flag.getIncomingBlock(side)->getTerminator()->replaceSuccessorWith(&block, ways[side]);
    to->replacePhiUsesWith(&block, ways[side]);
  }
  BasicBlock *from[] = {flag.getIncomingBlock(0), flag.getIncomingBlock(1)};
  branch->eraseFromParent();
  for (PHINode &phi : block.phis()) {
    SSAUpdater updater;
    updater.Initialize(phi.getType(), "");
    for (unsigned side : {0, 1})
      updater.AddAvailableValue(ways[side], phi.getIncomingValueForBlock(from[side]));
    // In a loop, the new phis may use this one in turn.
    while (!phi.use_empty())
      updater.RewriteUse(*phi.use_begin());
  }
  block.dropAllReferences();
  block.eraseFromParent();
}

struct RestoreForks : FunctionPass {
  static inline char ID;
  RestoreForks() : FunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: restore forks"; }

  bool runOnFunction(Function &function) override {
    bool hasChanged = false;
    for (BasicBlock &block : make_early_inc_range(function))
      if (PHINode *flag = flagOf(block)) {
        bypass(block, *flag);
        hasChanged = true;
      }
    return hasChanged;
  }
};

} // namespace

Pass *createRestoreForks() { return new RestoreForks; }
