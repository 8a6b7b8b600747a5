// Gets to a verdict what it must know of the launch, without moving that before each call.
//
// These *inputs* are the dispatch packet's address and the block's three numbers. LLVM's convention passes
// them in other registers than those in which a kernel is given them. A verdict instead fetches them:
//
// - from the registers in which they usually arrive, so that a small kernel leaves them there;
// - or from the lanes in which a large kernel has *parked* them, so that they take none of its registers.
//
// Markers of inline assembly stand for all this until the code is far enough.

#include "spared.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/ModRef.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace {

// The operands of these two are the inputs. The first is for the call that follows it.
constexpr StringRef HandOver = "; hipsan: hand over", Park = "; hipsan: park";
// Its operands are the result and the input's number.
constexpr StringRef Fetch = "; hipsan: fetch";

// They come after the two halves of the packet's address.
constexpr Intrinsic::ID BlockNumbers[] = {Intrinsic::amdgcn_workgroup_id_x, Intrinsic::amdgcn_workgroup_id_y,
                                          Intrinsic::amdgcn_workgroup_id_z};
static_assert(2 + std::size(BlockNumbers) == InputLanes);
constexpr StringRef NotPassed[] = {"amdgpu-no-dispatch-ptr", "amdgpu-no-workgroup-id-x", "amdgpu-no-workgroup-id-y",
                                   "amdgpu-no-workgroup-id-z"};

// The numbers of the registers. Where a kernel's inputs arrive elsewhere, it only costs moves.
std::array<unsigned, InputLanes> usualPlaces(const TargetSubtargetInfo &gpu) {
  if (!gpu.checkFeatures("+architected-flat-scratch"))
    return {4, 5, 10, 11, 12};
  unsigned block = gpu.checkFeatures("+user-sgpr-init16-bug") ? 13 : 4;
  return {0, 1, block, block + 1, block + 2};
}

bool namesRegisters(const CallInst &call) {
  auto *assembly = dyn_cast<InlineAsm>(call.getCalledOperand());
  return assembly && assembly->getConstraintString().contains('{');
}

bool isKernel(const Function &function) { return function.getCallingConv() == CallingConv::AMDGPU_KERNEL; }

void giveUp(const Function &function) {
  function.getContext().diagnose(DiagnosticInfoUnsupported(function, "hipsan needs LLVM's default register allocator"));
}

struct MarkInputs : ModulePass {
  static inline char ID;
  const TargetMachine &machine;
  MarkInputs(const TargetMachine &machine) : ModulePass(ID), machine(machine) {}
  StringRef getPassName() const override { return "hipsan: mark the inputs of verdicts"; }

  static void mark(Instruction *before, StringRef text, StringRef constraints) {
    IRBuilder<> builder(before);
    SmallVector<Value *> inputs{builder.CreateIntrinsic(Intrinsic::amdgcn_dispatch_ptr, {})};
    for (Intrinsic::ID number : BlockNumbers)
      inputs.push_back(builder.CreateIntrinsic(number, {}));
    auto *type = FunctionType::get(builder.getVoidTy(), map_to_vector(inputs, [](Value *it) { return it->getType(); }), false);
    builder.CreateCall(InlineAsm::get(type, text, constraints, true), inputs)->setMemoryEffects(MemoryEffects::inaccessibleMemOnly());
  }

  void handOverTo(Function &verdict) const {
    auto [low, high, x, y, z] = usualPlaces(*machine.getSubtargetImpl(verdict));
    std::string constraints = formatv("{{s[{0}:{1}]},{{s{2}},{{s{3}},{{s{4}}", low, high, x, y, z);
    for (User *call : verdict.users())
      mark(cast<CallInst>(call), HandOver, constraints);
  }

  static bool mayChangeLanes(const CallInst &call) {
    const Function *callee = call.getCalledFunction();
    return call.isInlineAsm() ? namesRegisters(call) : !callee || !(callee->isIntrinsic() || lendsLanes(*callee));
  }

  static void parkIn(Function &kernel) {
    SmallVector<Instruction *> places{&*kernel.getEntryBlock().getFirstNonPHIOrDbgOrAlloca()};
    for (Instruction &instruction : instructions(kernel))
      if (auto *call = dyn_cast<CallInst>(&instruction); call && mayChangeLanes(*call))
        places.push_back(call->getNextNode());
    for (Instruction *place : places)
      mark(place, Park, "s,s,s,s,~{v18}");
  }

  // Null if `call` asks for none of the inputs.
  static Value *fetchInstead(CallInst &call) {
    IRBuilder<> builder(&call);
    Type *word = builder.getInt32Ty();
    auto fetch = [&](unsigned input) {
      return builder.CreateCall(InlineAsm::get(FunctionType::get(word, word, false), Fetch, "=s,i", false), builder.getInt32(input));
    };
    if (const Intrinsic::ID *number = find(BlockNumbers, call.getIntrinsicID()); number != std::end(BlockNumbers))
      return fetch(2 + (number - BlockNumbers));
    if (call.getIntrinsicID() != Intrinsic::amdgcn_dispatch_ptr)
      return nullptr;
    Value *low = builder.CreateZExt(fetch(0), builder.getInt64Ty()), *high = builder.CreateZExt(fetch(1), low->getType());
    return builder.CreateIntToPtr(builder.CreateOr(low, builder.CreateShl(high, 32)), call.getType());
  }

  // Says whether it has inputs.
  static bool fetchIn(Function &entry) {
    bool hasInputs = false;
    for (Instruction &instruction : make_early_inc_range(instructions(entry))) {
      auto *call = dyn_cast<CallInst>(&instruction);
      // Such assembly would keep the inputs in the registers of LLVM's convention.
      if (call && namesRegisters(*call) && call->use_empty()) {
        call->eraseFromParent();
      } else if (Value *fetched = call ? fetchInstead(*call) : nullptr) {
        call->replaceAllUsesWith(fetched);
        call->eraseFromParent();
        hasInputs = true;
      }
    }
    for (StringRef attribute : NotPassed)
      entry.addFnAttr(attribute);
    return hasInputs;
  }

  bool runOnModule(Module &module) override {
    for (Function &function : make_filter_range(module, [](Function &it) { return !it.empty(); }))
      if (savesScalars(function))
        fetchIn(function);
      else if (sparesFirstScalars(function) && fetchIn(function))
        handOverTo(function);
      else if (lendsLanes(function) && isKernel(function))
        parkIn(function);
    return true;
  }
};

// Runs right after selection. The registers that a marker names become operands of its call.
struct AttachInputs : MachineFunctionPass {
  static inline char ID;
  AttachInputs() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: give calls their inputs"; }

  bool runOnMachineFunction(MachineFunction &function) override {
    bool hasChanged = false;
    for (MachineBasicBlock &block : function)
      for (MachineInstr &marker : make_early_inc_range(block)) {
        if (!isAssembly(marker, HandOver))
          continue;
        auto call = std::find_if(marker.getIterator(), block.instr_end(), [](MachineInstr &it) { return it.isCall(); });
        if (call == block.instr_end())
          return giveUp(function.getFunction()), true;
        for (const MachineOperand &input : marker.all_uses())
          MachineInstrBuilder(function, *call).addReg(input.getReg(), RegState::Implicit);
        marker.eraseFromParent();
        hasChanged = true;
      }
    return hasChanged;
  }
};

// Runs when all registers are allocated, and before waits and hazards are seen to.
struct MoveInputs : MachineFunctionPass {
  static inline char ID;
  MoveInputs() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: park and fetch inputs"; }

  static bool callsVerdict(const MachineInstr &instruction) {
    const Function *callee = calleeOf(instruction);
    return callee && savesScalars(*callee);
  }

  // A tuple is listed as a whole where only a part of it changes, or nothing.
  static bool changes(const MachineInstr &instruction, MCRegister spared) {
    const TargetRegisterInfo *registers = instruction.getMF()->getSubtarget().getRegisterInfo();
    if (instruction.isCall() || instruction.isInlineAsm())
      return instruction.modifiesRegister(spared, registers);
    return !instruction.isMetaInstruction() &&
           any_of(instruction.defs(), [&](const MachineOperand &it) { return registers->regsOverlap(it.getReg(), spared); });
  }

  // Whether every path to a verdict parks the inputs after the last change to their lanes.
  static bool keepsParked(const MachineFunction &kernel) {
    MCRegister lanes = lanesOf(kernel);
    auto changesLanes = [&](const MachineInstr &it) { return !callsVerdict(it) && changes(it, lanes); };
    // Each is a place at which the lanes may hold something else.
    SmallVector<std::pair<const MachineBasicBlock *, MachineBasicBlock::const_instr_iterator>> pending;
    SmallPtrSet<const MachineBasicBlock *, 16> entered;
    pending.emplace_back(&kernel.front(), kernel.front().instr_begin());
    for (const MachineBasicBlock &block : kernel)
      for (const MachineInstr &instruction : make_filter_range(block.instrs(), changesLanes))
        pending.emplace_back(&block, instruction.getIterator());
    while (!pending.empty()) {
      auto [block, from] = pending.pop_back_val();
      auto next = std::find_if(from, block->instr_end(), [](auto &it) { return callsVerdict(it) || isAssembly(it, Park); });
      if (next != block->instr_end() && next->isCall())
        return false;
      if (next == block->instr_end())
        for (const MachineBasicBlock *successor : block->successors())
          if (entered.insert(successor).second)
            pending.emplace_back(successor, successor->instr_begin());
    }
    return true;
  }

  static void park(MachineInstr &marker) {
    MachineFunction &function = *marker.getMF();
    SmallVector<MCRegister> inputs;
    for (MCRegister half : function.getSubtarget().getRegisterInfo()->subregs(operandOf(marker, 0).getReg()))
      if (classNamed(function, "SReg_32").contains(half))
        inputs.push_back(half);
    for (unsigned at = 1; at <= std::size(BlockNumbers); ++at)
      inputs.push_back(operandOf(marker, at).getReg());
    MCRegister lanes = lanesOf(function);
    for (auto [lane, input] : enumerate(inputs))
      BuildMI(*marker.getParent(), marker, marker.getDebugLoc(), opcodeNamed(function, "V_WRITELANE_B32"), lanes)
          .addReg(input)
          .addImm(lane)
          .addReg(lanes);
  }

  static void fetch(MachineInstr &marker) {
    MachineFunction &function = *marker.getMF();
    auto emit = [&](StringRef name) {
      return BuildMI(*marker.getParent(), marker, marker.getDebugLoc(), opcodeNamed(function, name), operandOf(marker, 0).getReg());
    };
    unsigned input = operandOf(marker, 1).getImm();
    bool isParked = savesScalars(function.getFunction());
    MCRegister source = isParked ? lanesOf(function) : scalarNumbered(function, usualPlaces(function.getSubtarget())[input]);
    if (function.getRegInfo().isPhysRegModified(source))
      giveUp(function.getFunction());
    if (isParked)
      emit("V_READLANE_B32").addReg(source).addImm(input);
    else
      emit("S_MOV_B32").addReg(source);
  }

  bool runOnMachineFunction(MachineFunction &function) override {
    const Function &source = function.getFunction();
    if (!lendsLanes(source) && !sparesFirstScalars(source))
      return false;
    if (isKernel(source) && !keepsParked(function))
      giveUp(source);
    for (MachineBasicBlock &block : function)
      for (MachineInstr &marker : make_early_inc_range(block))
        if (isAssembly(marker, Park) || isAssembly(marker, Fetch)) {
          isAssembly(marker, Park) ? park(marker) : fetch(marker);
          marker.eraseFromParent();
        }
    return true;
  }
};

} // namespace

void passInputs(TargetPassConfig &passes, AnalysisID early) {
  passes.insertPass(early, new MarkInputs(passes.getTM<TargetMachine>()));
  passes.insertPass(&FinalizeISelID, new AttachInputs);
  passes.insertPass(&XRayInstrumentationID, new MoveInputs);
}
