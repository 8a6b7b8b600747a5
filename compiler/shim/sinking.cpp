// Keeps LLVM's back end from moving arithmetic past forks.
//
// It sinks each instruction to the block that uses it. Forks cut an unrolled loop's body into many blocks,
// and a sum is used only in the last. So all its terms would be loaded first, and held in registers until
// then. What is computed from loaded data therefore gets a *pin*: a use before the fork, which is taken
// away after the sinking. That happens twice, to IR and to machine code.

#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/InitializePasses.h"
#include "llvm/PassInfo.h"
#include "llvm/PassRegistry.h"
#include "llvm/Support/AMDGPUAddrSpace.h"

using namespace llvm;

namespace {

// On the pins of `Target::pin`, which stay until the second sinking is over.
constexpr StringRef Lasting = "hipsan.pin";

// Pins are LLVM's fake uses. Those that a user has asked for would go with them.
bool needsPins(const Function &function) {
  return function.hasFnAttribute("hipsan-forks") && !function.hasOptNone() &&
         !function.hasFnAttribute(Attribute::OptimizeForDebugging);
}

bool endsInFork(const BasicBlock *block) { return block && block->getTerminator()->hasMetadata(LLVMContext::MD_prof); }

// Arguments and answers are no data in this sense: they lie in scalar registers.
bool holdsData(unsigned space) { return space != AMDGPUAS::CONSTANT_ADDRESS; }

struct PinValues : FunctionPass {
  static inline char ID;
  PinValues() : FunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: pin values"; }

  bool runOnFunction(Function &function) override {
    if (!needsPins(function))
      return false;
    Function *pin = Intrinsic::getOrInsertDeclaration(function.getParent(), Intrinsic::fake_use);
    DenseSet<Value *> data;
    for (BasicBlock *block : ReversePostOrderTraversal(&function)) {
      SmallVector<Value *> results;
      for (Instruction &instruction : *block) {
        auto *load = dyn_cast<LoadInst>(&instruction);
        if (!(load && holdsData(load->getPointerAddressSpace())) &&
            none_of(instruction.operands(), [&](Value *it) { return data.contains(it); }))
          continue;
        data.insert(&instruction);
        if (endsInFork(block) && !isa<PHINode>(instruction) && instruction.isUsedOutsideOfBlock(block))
          results.push_back(&instruction);
      }
      for (Value *result : results)
        IRBuilder<>(block->getTerminator()).CreateCall(pin, result);
    }
    return true;
  }
};

struct UnpinValues : FunctionPass {
  static inline char ID;
  UnpinValues() : FunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: unpin values"; }

  bool runOnFunction(Function &function) override {
    if (!needsPins(function))
      return false;
    for (Instruction &instruction : make_early_inc_range(instructions(function)))
      if (auto *call = dyn_cast<IntrinsicInst>(&instruction); call && call->getIntrinsicID() == Intrinsic::fake_use)
        if (!call->hasMetadata(Lasting))
          call->eraseFromParent();
    return true;
  }
};

// Changes no block and no branch, so the sinking finds its analyses as they were.
struct OnRegisters : MachineFunctionPass {
  using MachineFunctionPass::MachineFunctionPass;

  void getAnalysisUsage(AnalysisUsage &usage) const override {
    usage.setPreservesCFG();
    MachineFunctionPass::getAnalysisUsage(usage);
  }
};

struct PinRegisters : OnRegisters {
  static inline char ID;
  PinRegisters() : OnRegisters(ID) {}
  StringRef getPassName() const override { return "hipsan: pin registers"; }

  bool runOnMachineFunction(MachineFunction &function) override {
    if (!needsPins(function.getFunction()))
      return false;
    const MCInstrDesc &pin = function.getSubtarget().getInstrInfo()->get(TargetOpcode::FAKE_USE);
    MachineRegisterInfo &registers = function.getRegInfo();
    DenseSet<Register> data;
    for (MachineBasicBlock *block : ReversePostOrderTraversal(&function)) {
      SmallVector<Register> results;
      auto isElsewhere = [&](MachineInstr &user) { return user.getParent() != block; };
      for (MachineInstr &instruction : *block) {
        if (none_of(instruction.memoperands(), [](auto *it) { return it->isLoad() && holdsData(it->getAddrSpace()); }) &&
            none_of(instruction.all_uses(), [&](MachineOperand &it) { return data.contains(it.getReg()); }))
          continue;
        for (MachineOperand &result : instruction.all_defs()) {
          if (!result.getReg().isVirtual())
            continue;
          data.insert(result.getReg());
          if (endsInFork(block->getBasicBlock()) && !instruction.isPHI() && !instruction.isTerminator() &&
              any_of(registers.use_nodbg_instructions(result.getReg()), isElsewhere))
            results.push_back(result.getReg());
        }
      }
      for (Register result : results)
        BuildMI(*block, block->getFirstTerminator(), DebugLoc(), pin).addReg(result);
    }
    return true;
  }
};

struct UnpinRegisters : OnRegisters {
  static inline char ID;
  UnpinRegisters() : OnRegisters(ID) {}
  StringRef getPassName() const override { return "hipsan: unpin registers"; }

  bool runOnMachineFunction(MachineFunction &function) override {
    if (!needsPins(function.getFunction()))
      return false;
    for (MachineBasicBlock &block : function)
      for (MachineInstr &instruction : make_early_inc_range(block))
        if (instruction.isFakeUse())
          instruction.eraseFromParent();
    return true;
  }
};

} // namespace

void limitSinking(TargetPassConfig &passes) {
  PassRegistry &registry = *PassRegistry::getPassRegistry();
  initializeFlattenCFGLegacyPassPass(registry);
  initializeSinkingLegacyPassPass(registry);
  const PassInfo *before = registry.getPassInfo(StringRef("flattencfg")), *sink = registry.getPassInfo(StringRef("sink"));
  if (!before || !sink || passes.getOptLevel() == CodeGenOptLevel::None)
    return;
  passes.insertPass(before->getTypeInfo(), new PinValues);
  passes.insertPass(sink->getTypeInfo(), new UnpinValues);
  // A pass can only be inserted after another, and the one before this runs twice.
  passes.substitutePass(&MachineSinkingLegacyID, new PinRegisters);
  passes.insertPass(&PinRegisters::ID, &MachineSinkingLegacyID);
  passes.insertPass(&MachineSinkingLegacyID, new UnpinRegisters);
}
