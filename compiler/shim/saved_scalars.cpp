// Has a verdict give a kernel its scalar registers back.
//
// A verdict changes about forty, and a kernel could keep nothing in those. LLVM would save them in the
// lanes of a vector register, but then save that one in scratch, since its idle lanes may hold the
// values of other threads. So the kernel leaves one vector register alone, and no memory is needed.

#include "lanes.h"
#include "llvm/CodeGen/LiveIntervals.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/RegisterUsageInfo.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/CodeGen/TargetRegisterInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/PassInfo.h"
#include "llvm/PassRegistry.h"

using namespace llvm;

// In parked_inputs.cpp.
void parkInputs(TargetPassConfig &, AnalysisID early);

namespace {

// Runs before vector registers are allocated.
struct LendLanes : MachineFunctionPass {
  static inline char ID;
  LendLanes() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: keep a register for verdicts"; }

  void getAnalysisUsage(AnalysisUsage &usage) const override {
    usage.addRequired<LiveIntervalsWrapperPass>();
    usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(usage);
  }

  bool runOnMachineFunction(MachineFunction &function) override {
    if (!lendsLanes(function.getFunction()))
      return false;
    // Each allocator works out anew which registers are reserved. So this one is made to look busy.
    LiveIntervals &intervals = getAnalysis<LiveIntervalsWrapperPass>().getLIS();
    SlotIndex start = intervals.getMBBStartIdx(&function.front()), end = intervals.getMBBEndIdx(&function.back());
    for (MCRegUnit unit : function.getSubtarget().getRegisterInfo()->regunits(lanesOf(function))) {
      LiveRange &range = intervals.getRegUnit(unit);
      range.clear();
      range.addSegment({start, end, range.getNextValue(start, intervals.getVNInfoAllocator())});
    }
    return false;
  }
};

// Runs after the last allocator, and before frames are laid out. Later passes would take the register for a free one.
struct ReserveLanes : MachineFunctionPass {
  static inline char ID;
  ReserveLanes() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: reserve the register for verdicts"; }

  void getAnalysisUsage(AnalysisUsage &usage) const override {
    usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(usage);
  }

  bool runOnMachineFunction(MachineFunction &function) override {
    if (lendsLanes(function.getFunction()))
      function.getRegInfo().reserveReg(lanesOf(function), function.getSubtarget().getRegisterInfo());
    return false;
  }
};

// Runs when all registers are allocated, and before waits and hazards are seen to.
struct SaveScalars : MachineFunctionPass {
  static inline char ID;
  SaveScalars() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: save scalar registers"; }

  static SmallVector<MCRegister> changedScalars(const MachineFunction &function) {
    const TargetRegisterInfo &registers = *function.getSubtarget().getRegisterInfo();
    SmallVector<MCRegister> changed;
    for (unsigned number = 1; number < registers.getNumRegs(); ++number)
      if (StringRef name = registers.getName(number);
          name.consume_front("SGPR") && all_of(name, isDigit) && function.getRegInfo().isPhysRegModified(number))
        changed.push_back(number);
    return changed;
  }

  bool runOnMachineFunction(MachineFunction &function) override {
    MCRegister lanes = lanesOf(function);
    if (!savesScalars(function.getFunction()))
      return false;
    SmallVector<MCRegister> saved = changedScalars(function);
    saved.truncate(std::min<size_t>(saved.size(), (hasWideWaves(function) ? 64 : 32) - InputLanes));
    const MCInstrDesc &write = opcodeNamed(function, "V_WRITELANE_B32"), &read = opcodeNamed(function, "V_READLANE_B32");

    MachineBasicBlock::iterator body = function.front().begin();
    for (auto [lane, scalar] : enumerate(saved))
      BuildMI(function.front(), body, DebugLoc(), write, lanes)
          .addReg(scalar, RegState::Undef)
          .addImm(InputLanes + lane)
          .addReg(lanes);
    for (MachineBasicBlock &block : function) {
      if (!block.isReturnBlock())
        continue;
      for (auto [lane, scalar] : enumerate(saved))
        BuildMI(block, block.back(), DebugLoc(), read, scalar).addReg(lanes).addImm(InputLanes + lane);
      // The kernel may use one as an address at once, and LLVM looks for no hazard across a return.
      BuildMI(block, block.back(), DebugLoc(), opcodeNamed(function, "S_NOP")).addImm(4);
    }
    return true;
  }
};

// Runs after LLVM has noted, for the callers, which registers a function changes.
struct PublishSaved : MachineFunctionPass {
  static inline char ID;
  PublishSaved() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: tell callers of saved registers"; }

  bool runOnMachineFunction(MachineFunction &function) override {
    auto *usage = getAnalysisIfAvailable<PhysicalRegisterUsageInfoWrapperLegacy>();
    if (!savesScalars(function.getFunction()) || !usage)
      return false;
    std::vector<uint32_t> kept = usage->getPRUI().getRegUsageInfo(function.getFunction());
    if (kept.empty())
      return false;
    const TargetRegisterInfo &registers = *function.getSubtarget().getRegisterInfo();
    auto keep = [&](MCPhysReg number) { kept[number / 32] |= 1u << number % 32; };
    auto isKept = [&](MCRegUnit unit) { return !MachineOperand::clobbersPhysReg(kept.data(), *MCRegUnitRootIterator(unit, &registers)); };
    unsigned write = opcodeNamed(function, "V_WRITELANE_B32").getOpcode();
    for (MachineInstr &save : function.front()) {
      if (save.getOpcode() != write || save.getOperand(0).getReg() != lanesOf(function))
        continue;
      MCRegister scalar = save.getOperand(1).getReg();
      for_each(registers.subregs_inclusive(scalar), keep);
      for (MCPhysReg tuple : registers.superregs(scalar))
        if (all_of(registers.regunits(tuple), isKept))
          keep(tuple);
    }
    usage->getPRUI().storeUpdateRegUsageInfo(function.getFunction(), kept);
    return false;
  }
};

} // namespace

void addSavedScalars(TargetPassConfig &passes, AnalysisID early) {
  const PassInfo *spills = PassRegistry::getPassRegistry()->getPassInfo(StringRef("si-lower-sgpr-spills"));
  if (!spills || passes.getOptLevel() == CodeGenOptLevel::None)
    return;
  passes.insertPass(spills->getTypeInfo(), new LendLanes);
  passes.insertPass(&FixupStatepointCallerSavedID, new ReserveLanes);
  parkInputs(passes, early);
  passes.insertPass(&XRayInstrumentationID, new SaveScalars);
  passes.insertPass(&MachineSanitizerBinaryMetadataID, new PublishSaved);
}
