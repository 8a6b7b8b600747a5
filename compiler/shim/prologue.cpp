// Spares a kernel's first instructions what only its calls to device-lib would need.
//
// In a short kernel they are a good part of what the checks cost.

#include "by_name.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace llvm;

namespace {

// On the value that packs a thread's coordinates, from passes/amdgcn/calls.rs.
constexpr StringRef Thread = "hipsan.thread";
// The text of assembly that stands for that value.
constexpr StringRef Marker = "; hipsan: thread";
// On a function that has been compiled, and neither has a frame nor calls.
constexpr StringRef Stackless = "hipsan-stackless";

// Since gfx90a a kernel is given the coordinates packed just so. LLVM would take them apart and pack them again.
struct MarkThread : FunctionPass {
  static inline char ID;
  const TargetMachine &machine;
  MarkThread(const TargetMachine &machine) : FunctionPass(ID), machine(machine) {}
  StringRef getPassName() const override { return "hipsan: mark the thread's number"; }

  bool runOnFunction(Function &function) override {
    if (function.getCallingConv() != CallingConv::AMDGPU_KERNEL || !machine.getSubtargetImpl(function)->checkFeatures("+packed-tid"))
      return false;
    unsigned kind = function.getContext().getMDKindID(Thread);
    BasicBlock &entry = function.getEntryBlock();
    auto thread = find_if(entry, [&](Instruction &it) { return it.hasMetadata(kind); });
    if (thread == entry.end())
      return false;
    auto *marker = InlineAsm::get(FunctionType::get(thread->getType(), false), Marker, "=v", true);
    CallInst *packed = IRBuilder<>(&*thread).CreateCall(marker);
    packed->setMemoryEffects(MemoryEffects::inaccessibleMemOnly());
    thread->replaceAllUsesWith(packed);
    RecursivelyDeleteTriviallyDeadInstructions(&*thread);
    return true;
  }
};

// Runs right after selection.
struct TakeThread : MachineFunctionPass {
  static inline char ID;
  TakeThread() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: take the thread's number as it is given"; }

  bool runOnMachineFunction(MachineFunction &function) override {
    auto isMarker = [](MachineInstr &it) { return isAssembly(it, Marker); };
    MachineBasicBlock &entry = function.front();
    for (MachineBasicBlock &block : function)
      if (auto marker = find_if(block, isMarker); marker != block.end()) {
        MCRegister given = registerNamed(function, "VGPR0");
        if (!entry.isLiveIn(given))
          entry.addLiveIn(given);
        Register thread = operandOf(*marker, 0).getReg();
        marker->eraseFromParent();
        Register earlier = function.getRegInfo().getLiveInVirtReg(given);
        MachineInstr *copy = earlier ? function.getRegInfo().getVRegDef(earlier) : nullptr;
        BuildMI(entry, copy ? std::next(copy->getIterator()) : entry.instr_begin(), DebugLoc(),
                function.getSubtarget().getInstrInfo()->get(TargetOpcode::COPY), thread)
            .addReg(copy ? earlier : Register(given));
        return true;
      }
    return false;
  }
};

// Runs when frames are laid out. Functions are compiled before their callers.
struct DropStackPointer : MachineFunctionPass {
  static inline char ID;
  DropStackPointer() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: drop an unused stack pointer"; }

  static bool mayUseStack(const MachineInstr &instruction, MCRegister pointer) {
    if (!instruction.isCall())
      return instruction.readsRegister(pointer, instruction.getMF()->getSubtarget().getRegisterInfo());
    const Function *callee = calleeOf(instruction);
    return !callee || !callee->hasFnAttribute(Stackless);
  }

  bool runOnMachineFunction(MachineFunction &function) override {
    Function &source = function.getFunction();
    MCRegister pointer = registerNamed(function, "SGPR32");
    bool isKernel = source.getCallingConv() == CallingConv::AMDGPU_KERNEL;
    if (isKernel ? !function.getFrameInfo().hasCalls() : !source.hasLocalLinkage() || !source.getName().starts_with("__hipsan_"))
      return false;
    for (MachineBasicBlock &block : function)
      if (any_of(block.instrs(), [&](MachineInstr &it) { return mayUseStack(it, pointer); }))
        return false;
    if (!isKernel) {
      source.addFnAttr(Stackless);
      return false;
    }
    for (MachineInstr &instruction : make_early_inc_range(function.front()))
      if (instruction.isMoveImmediate() && instruction.getOperand(0).getReg() == pointer)
        instruction.eraseFromParent();
    return true;
  }
};

} // namespace

void shortenPrologues(TargetPassConfig &passes, AnalysisID early) {
  if (passes.getOptLevel() == CodeGenOptLevel::None)
    return;
  passes.insertPass(early, new MarkThread(passes.getTM<TargetMachine>()));
  passes.insertPass(&FinalizeISelID, new TakeThread);
  passes.insertPass(&ExpandPostRAPseudosID, new DropStackPointer);
}
