// Finds amdgcn's opcodes and registers by name, since the back end's headers are not installed.

#pragma once

#include "llvm/ADT/StringMap.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetRegisterInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/InlineAsm.h"

#include <mutex>

// One of the back end's numberings, which are the same for every GPU. A link may compile on several threads.
class Numbering {
  std::mutex lock;
  llvm::StringMap<unsigned> found;

public:
  unsigned find(llvm::StringRef name, unsigned count, llvm::function_ref<llvm::StringRef(unsigned)> nameOf) {
    std::lock_guard guard(lock);
    if (auto known = found.find(name); known != found.end())
      return known->second;
    for (unsigned number = 0; number < count; ++number)
      if (nameOf(number) == name)
        return found[name] = number;
    llvm::report_fatal_error("hipsan: this LLVM's amdgcn back end has no " + name);
  }
};

inline llvm::MCRegister registerNamed(const llvm::MachineFunction &function, llvm::StringRef name) {
  static Numbering numbering;
  const llvm::TargetRegisterInfo &all = *function.getSubtarget().getRegisterInfo();
  return numbering.find(name, all.getNumRegs(), [&](unsigned it) { return all.getName(it); });
}

inline const llvm::TargetRegisterClass &classNamed(const llvm::MachineFunction &function, llvm::StringRef name) {
  static Numbering numbering;
  const llvm::TargetRegisterInfo &all = *function.getSubtarget().getRegisterInfo();
  auto nameOf = [&](unsigned it) { return all.getRegClassName(all.getRegClass(it)); };
  return *all.getRegClass(numbering.find(name, all.getNumRegClasses(), nameOf));
}

inline const llvm::MCInstrDesc &opcodeNamed(const llvm::MachineFunction &function, llvm::StringRef name) {
  static Numbering numbering;
  const llvm::TargetInstrInfo &all = *function.getSubtarget().getInstrInfo();
  return all.get(numbering.find(name, all.getNumOpcodes(), [&](unsigned it) { return all.getName(it); }));
}

inline llvm::StringRef nameOf(const llvm::MachineInstr &instruction) {
  return instruction.getMF()->getSubtarget().getInstrInfo()->getName(instruction.getOpcode());
}

inline bool isAssembly(const llvm::MachineInstr &instruction, llvm::StringRef text) {
  return instruction.isInlineAsm() && instruction.getOperand(llvm::InlineAsm::MIOp_AsmString).getSymbolName() == text;
}

// Each operand of inline assembly follows a word that describes it.
inline const llvm::MachineOperand &operandOf(const llvm::MachineInstr &assembly, unsigned index) {
  return assembly.getOperand(llvm::InlineAsm::MIOp_FirstOperand + 2 * index + 1);
}

// Null for any instruction but a direct call.
inline const llvm::Function *calleeOf(const llvm::MachineInstr &instruction) {
  if (instruction.isCall())
    for (const llvm::MachineOperand &operand : instruction.operands())
      if (operand.isGlobal())
        return llvm::dyn_cast<llvm::Function>(operand.getGlobal());
  return nullptr;
}

inline bool hasWideWaves(const llvm::MachineFunction &function) {
  return function.getSubtarget().checkFeatures("+wavefrontsize64");
}
