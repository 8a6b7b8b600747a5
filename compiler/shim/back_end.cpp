// Carries the side table through LLVM's back end without changing the code that comes out.
//
// Whatever IR could say it with, such as inline assembly, also binds the scheduler. So three passes
// join the back end. Two take notes that no other pass minds, and the last writes them down when the
// code is final. The HIPSAN_ macros are the names in abi/src/side_table.rs; the build defines them.

#include "by_name.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/ConstantRange.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/PassInfo.h"
#include "llvm/PassRegistry.h"
#include "llvm/Support/AMDGPUAddrSpace.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace llvm;

// In forks.cpp.
Pass *createRestoreForks();
// In invariants.cpp.
void repeatInvariants(TargetPassConfig &);
// In literals.cpp.
Pass *createFoldLiterals();
// In headroom.cpp.
void leaveHeadroom(TargetPassConfig &);
// In prologue.cpp.
void shortenPrologues(TargetPassConfig &, AnalysisID early);
// In scalar_spills.cpp.
void avoidScalarSpills(TargetPassConfig &);
// In spared.cpp.
void spareRegisters(TargetPassConfig &, AnalysisID early);
// In skips.cpp.
void maskSkips(TargetPassConfig &, AnalysisID early);
// In sinking.cpp.
void limitSinking(TargetPassConfig &);

namespace {

// On a function: the entries for its first address.
constexpr StringRef OpeningEntries = "hipsan.entries";

bool isTagged(const Function &function) { return function.hasFnAttribute(HIPSAN_TAGGED); }

// Runs when LDS variables have got their addresses. Turns each request for one into an entry.
struct NoteVariables : FunctionPass {
  static inline char ID;
  NoteVariables() : FunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: note LDS variables"; }

  static std::optional<uint64_t> addressOf(Value *variable, const DataLayout &layout) {
    APInt offset(layout.getIndexTypeSizeInBits(variable->getType()), 0);
    auto *block = dyn_cast<GlobalValue>(variable->stripAndAccumulateConstantOffsets(layout, offset, true));
    std::optional<ConstantRange> start = block ? block->getAbsoluteSymbolRange() : std::nullopt;
    if (!start || !start->isSingleElement())
      return std::nullopt;
    return start->getLower().getZExtValue() + offset.getZExtValue();
  }

  bool runOnFunction(Function &function) override {
    if (!isTagged(function))
      return false;
    LLVMContext &context = function.getContext();
    SmallVector<Metadata *> entries{MDString::get(context, HIPSAN_COMPLETE)};
    for (Instruction &instruction : make_early_inc_range(instructions(function))) {
      auto *call = dyn_cast<CallInst>(&instruction);
      auto *assembly = call ? dyn_cast<InlineAsm>(call->getCalledOperand()) : nullptr;
      StringRef text = assembly ? assembly->getAsmString() : "";
      if (!text.consume_front(HIPSAN_REQUEST))
        continue;
      // Dynamic LDS has no operand, since the launch says where it lies.
      Value *variable = call->arg_empty() ? nullptr : call->getArgOperand(0);
      if (std::optional<uint64_t> address = variable ? addressOf(variable, function.getDataLayout()) : 0)
        entries.push_back(MDString::get(context, (text + " " + Twine(*address)).str()));
      call->eraseFromParent();
      if (variable)
        RecursivelyDeleteTriviallyDeadInstructions(variable);
    }
    function.setMetadata(OpeningEntries, MDNode::get(context, entries));
    return true;
  }
};

// Without the suffix for one address space. Empty for the whole system.
StringRef scopeName(const LLVMContext &context, SyncScope::ID scope) {
  StringRef name = context.getSyncScopeName(scope).value_or("");
  name.consume_back("one-as");
  return name.rtrim('-');
}

StringRef scopeEntry(StringRef name) {
  if (name == "singlethread" || name == "wavefront")
    return HIPSAN_WAVE_FENCE;
  return name == "workgroup" ? HIPSAN_WORKGROUP_FENCE : HIPSAN_DEVICE_FENCE;
}

// The entry for an operation with this ordering and scope. Empty if it releases to no other thread.
StringRef releaseEntry(const LLVMContext &context, AtomicOrdering ordering, SyncScope::ID scope) {
  StringRef name = scopeName(context, scope);
  return isReleaseOrStronger(ordering) && name != "singlethread" ? scopeEntry(name) : "";
}

// A barrier orders the workgroup anyway, and code with no other release is quicker to check.
bool leadsToBarrier(const MachineInstr &fence) {
  for (const MachineInstr &next : make_range(std::next(fence.getIterator()), fence.getParent()->instr_end()))
    if (next.isCall() || next.hasUnmodeledSideEffects() || next.hasOrderedMemoryRef())
      return nameOf(next).starts_with("S_BARRIER");
  return false;
}

// Runs when the schedule is final, and before fences are replaced by waits or by nothing. Leaves a
// debug label at each, since later passes look past those.
struct NoteFences : MachineFunctionPass {
  static inline char ID;
  NoteFences() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: note fences"; }

  bool runOnMachineFunction(MachineFunction &function) override {
    if (!isTagged(function.getFunction()))
      return false;
    LLVMContext &context = function.getFunction().getContext();
    const MCInstrDesc &label = function.getSubtarget().getInstrInfo()->get(TargetOpcode::DBG_LABEL);
    for (MachineBasicBlock &block : function)
      for (MachineInstr &fence : block) {
        if (nameOf(fence) != "ATOMIC_FENCE")
          continue;
        auto ordering = static_cast<AtomicOrdering>(fence.getOperand(0).getImm());
        StringRef entry = releaseEntry(context, ordering, fence.getOperand(1).getImm());
        if (!entry.empty() && !(entry == HIPSAN_WORKGROUP_FENCE && leadsToBarrier(fence)))
          BuildMI(block, fence, fence.getDebugLoc(), label)
              .addMetadata(MDTuple::get(context, MDString::get(context, entry)));
      }
    return true;
  }
};

// The entries of one function. Each is a label in the code, and directives at the function's end: a
// change of section in the middle would drop the next instruction's row of the line table.
class Entries {
  std::string directives;
  unsigned count = 0;

  static void emit(MachineBasicBlock &block, MachineBasicBlock::iterator before, StringRef text) {
    MachineFunction &function = *block.getParent();
    // With the location of what follows, the line table stays as it was.
    BuildMI(block, before, block.findDebugLoc(before),
            function.getSubtarget().getInstrInfo()->get(TargetOpcode::INLINEASM))
        .addExternalSymbol(function.createExternalSymbolName(text))
        .addImm(InlineAsm::Extra_HasSideEffects);
  }

public:
  void add(MachineBasicBlock &block, MachineBasicBlock::iterator before, StringRef entry) {
    std::string label = (".Lhipsan." + Twine(block.getParent()->getFunctionNumber()) + "." + Twine(count++)).str();
    emit(block, before, label + ":");
    directives += (".quad " + label + "\n.asciz \"" + entry + "\"\n").str();
  }

  void add(MachineBasicBlock &block, MachineBasicBlock::iterator before, const MDNode &entries) {
    for (const MDOperand &entry : entries.operands())
      add(block, before, cast<MDString>(entry)->getString());
  }

  // In a block of their own, since LLVM's verifier allows nothing after a branch.
  void finish(MachineFunction &function) const {
    function.push_back(function.CreateMachineBasicBlock());
    emit(function.back(), function.back().end(), ".pushsection " HIPSAN_SECTION "\n" + directives + ".popsection");
  }
};

// Runs last. What it writes takes no room in the code.
struct WriteEntries : MachineFunctionPass {
  static inline char ID;
  WriteEntries() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: write the side table"; }

  bool runOnMachineFunction(MachineFunction &function) override {
    const Function &source = function.getFunction();
    if (!isTagged(source))
      return false;
    Entries entries;
    for (MachineBasicBlock &block : function)
      for (MachineInstr &instruction : make_early_inc_range(block)) {
        if (instruction.isDebugLabel() && isa<MDTuple>(instruction.getOperand(0).getMetadata())) {
          entries.add(block, instruction, *instruction.getOperand(0).getMetadata());
          instruction.eraseFromParent();
        } else if (nameOf(instruction) == "WAVE_BARRIER") {
          entries.add(block, instruction, HIPSAN_WAVE_FENCE);
        } else {
          for (const MachineMemOperand *access : instruction.memoperands()) {
            if (!access->isAtomic())
              continue;
            StringRef entry = releaseEntry(source.getContext(), access->getSuccessOrdering(), access->getSyncScopeID());
            if (access->isStore() && !entry.empty())
              entries.add(block, instruction, entry);
            StringRef scope = scopeName(source.getContext(), access->getSyncScopeID());
            if (!scope.empty() && access->getAddrSpace() != AMDGPUAS::LOCAL_ADDRESS)
              entries.add(block, instruction, (HIPSAN_ATOMIC + scopeEntry(scope)).str());
          }
        }
      }
    if (const MDNode *opening = source.getMetadata(OpeningEntries))
      entries.add(function.front(), function.front().begin(), *opening);
    entries.finish(function);
    return true;
  }
};

// The back end's GVN would follow each load back through the many blocks of forks, for nothing: src/pipeline.rs
// has merged repeated loads before it made those. The optimiser, which has finished by now, is not affected.
void stopSearchingForLoads() {
  static std::once_flag once;
  std::call_once(once, [] {
    cl::Option *searches = cl::getRegisteredOptions().lookup("enable-gvn-memdep");
    if (searches && searches->getNumOccurrences() == 0)
      searches->addOccurrence(0, searches->ArgStr, "false");
  });
}

void addPasses(TargetMachine &machine, PassManagerBase &, TargetPassConfig *passes) {
  const PassInfo *lowerLds = PassRegistry::getPassRegistry()->getPassInfo(StringRef("amdgpu-lower-module-lds"));
  if (!machine.getTargetTriple().isAMDGCN() || !lowerLds)
    return;
  stopSearchingForLoads();
  // It comes first, since the markers of the other passes look like requests.
  passes->insertPass(lowerLds->getTypeInfo(), new NoteVariables);
  maskSkips(*passes, lowerLds->getTypeInfo());
  if (const PassInfo *annotate = PassRegistry::getPassRegistry()->getPassInfo(StringRef("si-annotate-control-flow")))
    passes->insertPass(annotate->getTypeInfo(), createRestoreForks());
  passes->insertPass(&XRayInstrumentationID, createFoldLiterals());
  spareRegisters(*passes, lowerLds->getTypeInfo());
  limitSinking(*passes);
  repeatInvariants(*passes);
  avoidScalarSpills(*passes);
  leaveHeadroom(*passes);
  shortenPrologues(*passes, lowerLds->getTypeInfo());
  // It would go through every instruction, though passes/debug_records.rs has left it no variable to follow.
  if (getenv("HIPSAN_NO_DEBUG_RECORDS"))
    passes->disablePass(&LiveDebugValuesID);
  passes->insertPass(&XRayInstrumentationID, new NoteFences);
  // A memory clause is a bundle, and all of a bundle shares one row of the line table. Once nothing
  // moves any more, it can be taken apart: `s_clause` stays, and each access gets its own line and tag.
  auto isOurs = [](const MachineFunction &function) { return isTagged(function.getFunction()); };
  passes->insertPass(&MachineSanitizerBinaryMetadataID, createUnpackMachineBundles(isOurs));
  passes->insertPass(&MachineSanitizerBinaryMetadataID, new WriteEntries);
}

} // namespace

void joinBackEnd() {
  // Never destroyed: LLVM's list of callbacks may be gone by then.
  [[maybe_unused]] static auto *registration = new RegisterTargetPassConfigCallback(addPasses);
}
