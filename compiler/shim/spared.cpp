// Keeps the registers of spared.h from LLVM's allocators, and from the passes after them.

#include "spared.h"
#include "llvm/CodeGen/LiveIntervals.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/PassInfo.h"
#include "llvm/PassRegistry.h"

using namespace llvm;

// In inputs.cpp.
void passInputs(TargetPassConfig &, AnalysisID early);
// In saved_scalars.cpp.
void saveScalars(TargetPassConfig &);

namespace {

SmallVector<MCRegister> sparedBy(const MachineFunction &function) {
  SmallVector<MCRegister> spared;
  if (lendsLanes(function.getFunction()))
    spared.push_back(lanesOf(function));
  for (unsigned number = 0; sparesFirstScalars(function.getFunction()) && number < FirstScalars; ++number)
    spared.push_back(scalarNumbered(function, number));
  return spared;
}

// Each allocator works out anew which registers are reserved. So these are made to look busy.
struct Occupy : MachineFunctionPass {
  static inline char ID;
  Occupy() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: occupy spared registers"; }

  void getAnalysisUsage(AnalysisUsage &usage) const override {
    usage.addRequired<LiveIntervalsWrapperPass>();
    usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(usage);
  }

  bool runOnMachineFunction(MachineFunction &function) override {
    LiveIntervals &intervals = getAnalysis<LiveIntervalsWrapperPass>().getLIS();
    SlotIndex start = intervals.getMBBStartIdx(&function.front()), end = intervals.getMBBEndIdx(&function.back());
    for (MCRegister spared : sparedBy(function))
      for (MCRegUnit unit : function.getSubtarget().getRegisterInfo()->regunits(spared)) {
        LiveRange &range = intervals.getRegUnit(unit);
        range.clear();
        range.addSegment({start, end, range.getNextValue(start, intervals.getVNInfoAllocator())});
      }
    return false;
  }
};

// Runs after the last allocator, and before frames are laid out.
struct Reserve : MachineFunctionPass {
  static inline char ID;
  Reserve() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: reserve spared registers"; }

  void getAnalysisUsage(AnalysisUsage &usage) const override {
    usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(usage);
  }

  bool runOnMachineFunction(MachineFunction &function) override {
    for (MCRegister spared : sparedBy(function))
      function.getRegInfo().reserveReg(spared, function.getSubtarget().getRegisterInfo());
    return false;
  }
};

} // namespace

// Without the optimiser all calls keep to LLVM's convention.
void spareRegisters(TargetPassConfig &passes, AnalysisID early) {
  auto named = [](StringRef name) { return PassRegistry::getPassRegistry()->getPassInfo(name); };
  const PassInfo *beforeScalars = named("amdgpu-pre-ra-long-branch-reg"), *beforeVectors = named("si-lower-sgpr-spills");
  if (!beforeScalars || !beforeVectors || passes.getOptLevel() == CodeGenOptLevel::None)
    return;
  passes.insertPass(beforeScalars->getTypeInfo(), new Occupy);
  passes.insertPass(beforeVectors->getTypeInfo(), new Occupy);
  passes.insertPass(&FixupStatepointCallerSavedID, new Reserve);
  passInputs(passes, early);
  saveScalars(passes);
}
