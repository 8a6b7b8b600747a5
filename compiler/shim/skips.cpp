// Skips a bad access by masking its lanes, where the IR has a branch around it.
//
// An unrolled kernel has hundreds of those branches, and the back end would spend much of its time on
// their blocks. So each becomes a marker before the access. Once instructions are selected, the marker's
// lanes become operands of the access, and once registers are allocated, writes to `exec` around it.
// The IR says nothing of this, so that it stays right for a back end without these passes.

#include "by_name.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Support/AMDGPUAddrSpace.h"
#include "llvm/Support/ModRef.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace llvm;

namespace {

// On the accesses, from passes/bounds/guard.rs.
constexpr StringRef Skippable = "hipsan.skippable";
// On a function that has markers.
constexpr StringRef Masks = "hipsan-masks";
// The text of a marker. Its operands are a group's verdicts, the access's bits among them, and its bytes.
constexpr StringRef Marker = "; hipsan: mask";
// On a machine instruction that has its lanes as operands. LLVM itself puts it only on calls,
// and merges nothing that has it.
constexpr MachineInstr::MIFlag HasLanes = MachineInstr::NoMerge;

// `if (verdicts & bits) access`, where a skipped load gives zero.
struct Skip {
  Instruction *access;
  BranchInst *branch;
  BasicBlock *tail;
  Value *verdicts;
  uint64_t bits = UINT32_MAX;

  static bool isMaskable(Instruction &access) {
    if (!isa<LoadInst, StoreInst>(access) || access.isAtomic() || access.isVolatile())
      return false;
    // Elsewhere it may become a scalar load, or a move between registers.
    unsigned space = getLoadStoreAddressSpace(&access);
    Type *type = getLoadStoreType(&access);
    return (space == AMDGPUAS::GLOBAL_ADDRESS || space == AMDGPUAS::LOCAL_ADDRESS) && type->isSingleValueType();
  }

  static std::optional<Skip> of(Instruction &access) {
    using namespace PatternMatch;
    BasicBlock *own = access.getParent(), *head = own->getSinglePredecessor(), *tail = own->getSingleSuccessor();
    auto *branch = head ? dyn_cast<BranchInst>(head->getTerminator()) : nullptr;
    CmpPredicate test;
    Skip skip{&access, branch, tail};
    if (!isMaskable(access) || own->size() != 2 || !branch || !branch->isConditional() ||
        !match(branch->getCondition(), m_ICmp(test, m_Value(skip.verdicts), m_Zero())) || !ICmpInst::isEquality(test) ||
        !skip.verdicts->getType()->isIntegerTy(32) || branch->getSuccessor(test == ICmpInst::ICMP_NE) != tail)
      return std::nullopt;
    if (Value *all; match(skip.verdicts, m_And(m_Value(all), m_ConstantInt(skip.bits))))
      skip.verdicts = all;
    auto needsNoChoice = [&](PHINode &phi) {
      Value *made = phi.getIncomingValueForBlock(own), *skipped = phi.getIncomingValueForBlock(head);
      return made == skipped || (made == &access && isa<Constant>(skipped) && cast<Constant>(skipped)->isNullValue());
    };
    return all_of(tail->phis(), needsNoChoice) ? std::optional(skip) : std::nullopt;
  }

  void turnIntoMarker() const {
    IRBuilder<> builder(branch);
    Type *type = getLoadStoreType(access), *word = builder.getInt32Ty();
    uint64_t bytes = access->getDataLayout().getTypeStoreSize(type);
    auto *marker = InlineAsm::get(FunctionType::get(builder.getVoidTy(), {word, word, word}, false), Marker, "v,i,i", true);
    builder.CreateCall(marker, {verdicts, builder.getInt32(bits), builder.getInt32(bytes)})
        ->setMemoryEffects(MemoryEffects::inaccessibleMemOnly());

    // A volatile access stays behind its marker, whole, and a vector instruction.
    BasicBlock *own = access->getParent(), *head = branch->getParent();
    access->moveBefore(branch->getIterator());
    access->setMetadata(LLVMContext::MD_invariant_load, nullptr);
    Value *result = access, *condition = branch->getCondition();
    if (auto *load = dyn_cast<LoadInst>(access)) {
      load->setVolatile(true);
      load->dropPoisonGeneratingMetadata();
      // It may fill half a register, which cannot be cleared as a whole.
      if (bytes % 4 != 0 || load->getAlign() < 4) {
        Value *zero = Constant::getNullValue(type);
        bool isMadeIfTrue = branch->getSuccessor(0) == own;
        result = builder.CreateSelect(condition, isMadeIfTrue ? load : zero, isMadeIfTrue ? zero : load);
      }
    } else {
      cast<StoreInst>(access)->setVolatile(true);
    }
    for (PHINode &phi : tail->phis())
      if (phi.getIncomingValueForBlock(own) == access)
        phi.setIncomingValueForBlock(head, result);
    builder.CreateBr(tail);
    branch->eraseFromParent();
    DeleteDeadBlock(own);
    RecursivelyDeleteTriviallyDeadInstructions(condition);
    MergeBlockIntoPredecessor(tail);
  }
};

struct MarkSkips : FunctionPass {
  static inline char ID;
  MarkSkips() : FunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: mark skipped accesses"; }

  bool runOnFunction(Function &function) override {
    unsigned skippable = function.getContext().getMDKindID(Skippable);
    SmallVector<Instruction *> accesses;
    for (BasicBlock &block : function)
      if (block.front().hasMetadata(skippable))
        accesses.push_back(&block.front());
    for (Instruction *access : accesses)
      if (std::optional<Skip> skip = Skip::of(*access)) {
        skip->turnIntoMarker();
        function.addFnAttr(Masks);
      }
    return function.hasFnAttribute(Masks);
  }
};

// An access must not go ahead unmasked, so the compilation fails.
void giveUp(const MachineFunction &function) {
  const Function &source = function.getFunction();
  source.getContext().diagnose(DiagnosticInfoUnsupported(source, "hipsan cannot find the instructions of a checked access"));
}

// What depends on the width of a wave.
struct Wave {
  MCRegister exec;
  const MCInstrDesc &move;
  const TargetRegisterClass &masks;

  static Wave of(const MachineFunction &function) {
    bool isWide = hasWideWaves(function);
    return {registerNamed(function, isWide ? "EXEC" : "EXEC_LO"), opcodeNamed(function, isWide ? "S_MOV_B64" : "S_MOV_B32"),
            classNamed(function, isWide ? "SReg_64_XEXEC" : "SReg_32_XM0_XEXEC")};
  }
};

// Runs right after selection, when the blocks are still in the order of their instructions.
struct AttachLanes : MachineFunctionPass {
  static inline char ID;
  AttachLanes() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: give skipped accesses their lanes"; }

  static Register emitLanes(MachineInstr &access, const MachineInstr &marker, const Wave &wave) {
    MachineFunction &function = *access.getMF();
    auto emit = [&](StringRef name, const TargetRegisterClass &kind) {
      Register result = function.getRegInfo().createVirtualRegister(&kind);
      return BuildMI(*access.getParent(), access, access.getDebugLoc(), opcodeNamed(function, name), result);
    };
    Register verdict = operandOf(marker, 0).getReg();
    function.getRegInfo().clearKillFlags(verdict);
    if (int32_t bits = operandOf(marker, 1).getImm(); bits != -1)
      verdict = emit("V_AND_B32_e32", classNamed(function, "VGPR_32")).addImm(bits).addReg(verdict).getReg(0);
    return emit("V_CMP_NE_U32_e64", wave.masks).addImm(0).addReg(verdict).getReg(0);
  }

  bool runOnMachineFunction(MachineFunction &function) override {
    if (!function.getFunction().hasFnAttribute(Masks))
      return false;
    Wave wave = Wave::of(function);
    SmallVector<MachineInstr *> markers;
    // Of the last marker's access, which may have become several instructions.
    int64_t bytesLeft = 0;
    bool isAsExpected = true;
    for (MachineBasicBlock &block : function) {
      Register all;
      for (MachineInstr &instruction : block) {
        if (isAssembly(instruction, Marker)) {
          isAsExpected &= bytesLeft <= 0;
          bytesLeft = operandOf(instruction, 2).getImm();
          markers.push_back(&instruction);
        } else if (bytesLeft > 0 && instruction.hasOneMemOperand() && instruction.memoperands()[0]->isVolatile()) {
          bytesLeft -= instruction.memoperands()[0]->getSize().getValue();
          isAsExpected &= !nameOf(instruction).starts_with("S_");
          if (!all) {
            all = function.getRegInfo().createVirtualRegister(&wave.masks);
            BuildMI(block, instruction, instruction.getDebugLoc(), wave.move, all).addReg(wave.exec);
          }
          Register lanes = emitLanes(instruction, *markers.back(), wave);
          MachineInstrBuilder(function, instruction).addReg(lanes, RegState::Implicit).addReg(all, RegState::Implicit);
          instruction.setFlag(HasLanes);
          for (MachineOperand &result : instruction.defs())
            result.setIsEarlyClobber(!result.isTied());
        } else if (instruction.modifiesRegister(wave.exec, function.getSubtarget().getRegisterInfo())) {
          all = Register();
        }
      }
    }
    for (MachineInstr *marker : markers)
      marker->eraseFromParent();
    if (!isAsExpected || bytesLeft > 0)
      giveUp(function);
    return true;
  }
};

// Runs when all registers are allocated, so that no spill or copy comes to lie under the mask.
struct MaskAccesses : MachineFunctionPass {
  static inline char ID;
  MaskAccesses() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: mask skipped accesses"; }

  static void clearResult(MachineInstr &load) {
    MachineFunction &function = *load.getMF();
    const TargetRegisterInfo &registers = *function.getSubtarget().getRegisterInfo();
    for (MCRegister part : registers.subregs_inclusive(load.getOperand(0).getReg()))
      for (auto [kind, move] : {std::pair("VGPR_32", "V_MOV_B32_e32"), std::pair("AGPR_32", "V_ACCVGPR_WRITE_B32_e64")})
        if (classNamed(function, kind).contains(part)) {
          BuildMI(*load.getParent(), load, load.getDebugLoc(), opcodeNamed(function, move), part).addImm(0);
          // The skipped lanes keep the zero, so it is no dead value.
          MachineInstrBuilder(function, load).addReg(part, RegState::Implicit);
        }
    load.getOperand(0).setIsEarlyClobber(false);
  }

  static void mask(MachineInstr &access, const Wave &wave) {
    MachineFunction &function = *access.getMF();
    SmallVector<Register, 2> masks;
    for (unsigned at = access.getNumExplicitOperands(); masks.size() < 2 && at < access.getNumOperands();) {
      Register operand = access.getOperand(at).getReg();
      if (wave.masks.contains(operand) && !function.getRegInfo().isReserved(operand)) {
        masks.push_back(operand);
        access.removeOperand(at);
      } else {
        ++at;
      }
    }
    if (masks.size() < 2)
      return giveUp(function);
    if (access.getOperand(0).isDef() && access.getOperand(0).isEarlyClobber())
      clearResult(access);
    MachineBasicBlock &block = *access.getParent();
    BuildMI(block, access, access.getDebugLoc(), wave.move, wave.exec).addReg(masks[0]);
    BuildMI(block, std::next(access.getIterator()), access.getDebugLoc(), wave.move, wave.exec).addReg(masks[1]);

    MachineMemOperand *place = access.memoperands()[0];
    access.setMemRefs(function, function.getMachineMemOperand(place, place->getFlags() & ~MachineMemOperand::MOVolatile));
    access.clearFlag(HasLanes);
  }

  bool runOnMachineFunction(MachineFunction &function) override {
    if (!function.getFunction().hasFnAttribute(Masks))
      return false;
    Wave wave = Wave::of(function);
    for (MachineBasicBlock &block : function)
      for (MachineInstr &instruction : block)
        if (instruction.getFlag(HasLanes) && instruction.hasOneMemOperand() && !instruction.isCall() && !instruction.isInlineAsm())
          mask(instruction, wave);
    return true;
  }
};

} // namespace

void maskSkips(TargetPassConfig &passes, AnalysisID early) {
  if (passes.getOptLevel() == CodeGenOptLevel::None)
    return;
  passes.insertPass(early, new MarkSkips);
  passes.insertPass(&FinalizeISelID, new AttachLanes);
  passes.insertPass(&ExpandPostRAPseudosID, new MaskAccesses);
}
