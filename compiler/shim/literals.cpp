// Puts the constant of a comparison into the instruction itself.
//
// Before gfx10, only the short form of a comparison can hold one, and LLVM chooses that form too late. So each
// check of a variable would take one more instruction, which moves its limit to a scalar register.

#include "by_name.h"
#include "llvm/CodeGen/LiveRegUnits.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/Function.h"

using namespace llvm;

namespace {

// The move that gives `scalar` a constant for `user` alone, if it is in the same block.
MachineInstr *moveBefore(MachineInstr &user, Register scalar) {
  const TargetSubtargetInfo &target = user.getMF()->getSubtarget();
  for (MachineInstr &earlier : make_range(++MachineBasicBlock::reverse_iterator(user), user.getParent()->rend())) {
    if (earlier.isDebugInstr())
      continue;
    StringRef name = nameOf(earlier);
    if ((name == "S_MOV_B32" || name == "S_MOVK_I32") && earlier.getNumOperands() == 2 &&
        earlier.getOperand(0).getReg() == scalar && earlier.getOperand(1).isImm())
      return &earlier;
    if (earlier.readsRegister(scalar, target.getRegisterInfo()) || earlier.modifiesRegister(scalar, target.getRegisterInfo()))
      return nullptr;
  }
  return nullptr;
}

// Runs when instructions have their final form, and before waits and hazards are seen to.
struct FoldLiterals : MachineFunctionPass {
  static inline char ID;
  FoldLiterals() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: fold constants into comparisons"; }

  bool runOnMachineFunction(MachineFunction &function) override {
    if (!function.getFunction().hasFnAttribute("hipsan-forks"))
      return false;
    const TargetSubtargetInfo &target = function.getSubtarget();
    SmallVector<MachineInstr *> moves;
    for (MachineBasicBlock &block : function) {
      LiveRegUnits live(*target.getRegisterInfo());
      live.addLiveOuts(block);
      for (MachineInstr &instruction : reverse(block)) {
        if (nameOf(instruction) == "V_CMP_LE_U32_e32") {
          MachineOperand &limit = instruction.getOperand(0);
          bool isLastUse = limit.isReg() && live.available(limit.getReg());
          if (MachineInstr *move = isLastUse ? moveBefore(instruction, limit.getReg()) : nullptr) {
            limit.ChangeToImmediate(move->getOperand(1).getImm());
            moves.push_back(move);
          }
        }
        live.stepBackward(instruction);
      }
    }
    for (MachineInstr *move : moves)
      move->eraseFromParent();
    return !moves.empty();
  }
};

} // namespace

Pass *createFoldLiterals() { return new FoldLiterals; }
