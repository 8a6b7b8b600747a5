// Has a verdict give a kernel its scalar registers back.
//
// A verdict changes about forty, and a kernel could keep nothing in those. LLVM would save them in the
// lanes of a vector register, but then save that one in scratch, since its idle lanes may hold the
// values of other threads. So the kernel leaves one vector register alone, and no memory is needed.

#include "spared.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/RegisterUsageInfo.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/CodeGen/TargetRegisterInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"

using namespace llvm;

namespace {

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

void saveScalars(TargetPassConfig &passes) {
  passes.insertPass(&XRayInstrumentationID, new SaveScalars);
  passes.insertPass(&MachineSanitizerBinaryMetadataID, new PublishSaved);
}
