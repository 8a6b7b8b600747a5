// Says which instructions may be run again at a later place, and where, to save the register of their result.

#pragma once

#include "llvm/CodeGen/MachineInstr.h"
#include "llvm/CodeGen/MachineLoopInfo.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"

// Whether it gives the same at `place`. Lanes may have left an earlier loop with different scalars.
// It may read and set `flag`, which the caller then looks after.
inline bool canRepeat(const llvm::MachineInstr &source, const llvm::MachineBasicBlock &place, const llvm::MachineLoopInfo &loops,
                      llvm::Register flag = {}) {
  using namespace llvm;
  const MachineLoop *own = loops.getLoopFor(source.getParent());
  auto isSteady = [&](const MachineOperand &it) {
    return it.getReg().isVirtual() || it.getReg() == flag || source.getMF()->getSubtarget().getInstrInfo()->isIgnorableUse(it);
  };
  auto isHarmless = [&](const MachineOperand &it) { return it.getReg().isVirtual() || it.getReg() == flag || it.isDead(); };
  bool isPlain = isTargetSpecificOpcode(source.getOpcode()) || source.isCopy() || source.isRegSequence() || source.isImplicitDef();
  return isPlain && !source.mayLoadOrStore() && !source.isConvergent() && !source.hasUnmodeledSideEffects() &&
         !source.isNotDuplicable() && !source.isTerminator() && (!own || own->contains(&place)) &&
         all_of(source.all_uses(), isSteady) && all_of(source.all_defs(), isHarmless);
}

// Where in `block` to put `steps`: before the first user, or at the start if they change a flag, since none lives there.
inline llvm::MachineBasicBlock::iterator whereToRepeat(llvm::ArrayRef<llvm::MachineInstr *> steps, llvm::MachineBasicBlock &block,
                                                       llvm::function_ref<bool(llvm::MachineInstr &)> isUser) {
  auto changesFlag = [](llvm::MachineInstr *step) { return llvm::any_of(step->all_defs(), [](auto &it) { return it.getReg().isPhysical(); }); };
  auto start = block.SkipPHIsAndLabels(block.begin());
  return llvm::any_of(steps, changesFlag) ? start : std::find_if(start, block.getFirstTerminator(), isUser);
}
