// Keeps what a verdict must know of the launch in lanes, where it takes none of a kernel's scalar registers.
//
// The calling convention has the dispatch packet's address and the block's three numbers passed in each
// call. That holds five registers all through the kernel, and moves them before every call. So a kernel that
// lends its lanes *parks* these inputs there, and again after any call that may change them.
// Markers stand for the writes and the reads until registers are allocated.

#include "lanes.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsAMDGPU.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/ModRef.h"

using namespace llvm;

namespace {

// Its operands are the inputs, in the order of their lanes.
constexpr StringRef Park = "; hipsan: park";
// Its operands are the result and the lane.
constexpr StringRef Fetch = "; hipsan: fetch";

// After the two halves of the packet's address.
constexpr Intrinsic::ID BlockNumbers[] = {Intrinsic::amdgcn_workgroup_id_x, Intrinsic::amdgcn_workgroup_id_y,
                                          Intrinsic::amdgcn_workgroup_id_z};
static_assert(2 + std::size(BlockNumbers) == InputLanes);
constexpr StringRef NotPassed[] = {"amdgpu-no-dispatch-ptr", "amdgpu-no-workgroup-id-x", "amdgpu-no-workgroup-id-y",
                                   "amdgpu-no-workgroup-id-z"};

bool namesRegisters(const CallInst &call) {
  auto *assembly = dyn_cast<InlineAsm>(call.getCalledOperand());
  return assembly && assembly->getConstraintString().contains('{');
}

struct MarkInputs : ModulePass {
  static inline char ID;
  MarkInputs() : ModulePass(ID) {}
  StringRef getPassName() const override { return "hipsan: mark parked inputs"; }

  static bool mayChangeLanes(const CallInst &call) {
    const Function *callee = call.getCalledFunction();
    return call.isInlineAsm() ? namesRegisters(call) : !callee || !(callee->isIntrinsic() || lendsLanes(*callee));
  }

  static void park(Instruction *before) {
    IRBuilder<> builder(before);
    Type *word = builder.getInt32Ty();
    Value *packet = builder.CreatePtrToInt(builder.CreateIntrinsic(Intrinsic::amdgcn_dispatch_ptr, {}), builder.getInt64Ty());
    SmallVector<Value *> inputs{builder.CreateTrunc(packet, word), builder.CreateTrunc(builder.CreateLShr(packet, 32), word)};
    for (Intrinsic::ID number : BlockNumbers)
      inputs.push_back(builder.CreateIntrinsic(number, {}));
    auto *type = FunctionType::get(builder.getVoidTy(), SmallVector<Type *>(InputLanes, word), false);
    builder.CreateCall(InlineAsm::get(type, Park, "s,s,s,s,s,~{v18}", true), inputs)
        ->setMemoryEffects(MemoryEffects::inaccessibleMemOnly());
  }

  static void parkIn(Function &kernel) {
    SmallVector<Instruction *> places{&*kernel.getEntryBlock().getFirstNonPHIOrDbgOrAlloca()};
    for (Instruction &instruction : instructions(kernel))
      if (auto *call = dyn_cast<CallInst>(&instruction); call && mayChangeLanes(*call) && !call->doesNotReturn())
        places.push_back(call->getNextNode());
    for_each(places, park);
  }

  // Null if `call` asks for none of the inputs.
  static Value *fetchInstead(CallInst &call) {
    IRBuilder<> builder(&call);
    Type *word = builder.getInt32Ty();
    auto fetch = [&](unsigned lane) {
      return builder.CreateCall(InlineAsm::get(FunctionType::get(word, word, false), Fetch, "=s,i", false), builder.getInt32(lane));
    };
    if (const Intrinsic::ID *number = find(BlockNumbers, call.getIntrinsicID()); number != std::end(BlockNumbers))
      return fetch(2 + (number - BlockNumbers));
    if (call.getIntrinsicID() != Intrinsic::amdgcn_dispatch_ptr)
      return nullptr;
    Value *low = builder.CreateZExt(fetch(0), builder.getInt64Ty()), *high = builder.CreateZExt(fetch(1), low->getType());
    return builder.CreateIntToPtr(builder.CreateOr(low, builder.CreateShl(high, 32)), call.getType());
  }

  static void fetchIn(Function &verdict) {
    // Such assembly has kept the inputs where they were passed.
    for (Instruction &instruction : make_early_inc_range(instructions(verdict)))
      if (auto *call = dyn_cast<CallInst>(&instruction); call && namesRegisters(*call) && call->use_empty())
        call->eraseFromParent();
    for (Instruction &instruction : make_early_inc_range(instructions(verdict)))
      if (auto *call = dyn_cast<CallInst>(&instruction); call && call->getIntrinsicID() && !call->getType()->isVoidTy())
        if (Value *fetched = fetchInstead(*call)) {
          call->replaceAllUsesWith(fetched);
          call->eraseFromParent();
        }
    for (StringRef attribute : NotPassed)
      verdict.addFnAttr(attribute);
  }

  bool runOnModule(Module &module) override {
    for (Function &function : module)
      if (savesScalars(function) && !function.empty())
        fetchIn(function);
      else if (lendsLanes(function) && function.getCallingConv() == CallingConv::AMDGPU_KERNEL && !function.empty())
        parkIn(function);
    return true;
  }
};

// Runs when all registers are allocated, and before waits and hazards are seen to.
struct UseLanes : MachineFunctionPass {
  static inline char ID;
  UseLanes() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "hipsan: park and fetch inputs"; }

  static bool callsVerdict(const MachineInstr &instruction) {
    return instruction.isCall() && any_of(instruction.operands(), [](const MachineOperand &it) {
             auto *callee = it.isGlobal() ? dyn_cast<Function>(it.getGlobal()) : nullptr;
             return callee && savesScalars(*callee);
           });
  }

  // Whether the inputs are in their lanes at each verdict and at the end. They are at the start.
  static bool keepsInputs(const MachineBasicBlock &block, MCRegister lanes) {
    const TargetRegisterInfo *registers = block.getParent()->getSubtarget().getRegisterInfo();
    bool areParked = !block.isEntryBlock();
    for (const MachineInstr &instruction : block.instrs())
      if (callsVerdict(instruction) && !areParked)
        return false;
      else if (!callsVerdict(instruction) && instruction.modifiesRegister(lanes, registers))
        areParked = isAssembly(instruction, Park);
    return areParked || block.succ_empty();
  }

  bool runOnMachineFunction(MachineFunction &function) override {
    const Function &source = function.getFunction();
    if (!lendsLanes(source))
      return false;
    MCRegister lanes = lanesOf(function);
    if (source.getCallingConv() == CallingConv::AMDGPU_KERNEL && !all_of(function, [&](auto &it) { return keepsInputs(it, lanes); }))
      source.getContext().diagnose(DiagnosticInfoUnsupported(source, "hipsan needs LLVM's default register allocator"));
    for (MachineBasicBlock &block : function)
      for (MachineInstr &marker : make_early_inc_range(block)) {
        auto emit = [&](StringRef name, Register result) {
          return BuildMI(block, marker, marker.getDebugLoc(), opcodeNamed(function, name), result);
        };
        if (isAssembly(marker, Fetch))
          emit("V_READLANE_B32", operandOf(marker, 0).getReg()).addReg(lanes).add(operandOf(marker, 1));
        else if (isAssembly(marker, Park))
          for (unsigned lane = 0; lane < InputLanes; ++lane)
            emit("V_WRITELANE_B32", lanes).addReg(operandOf(marker, lane).getReg()).addImm(lane).addReg(lanes);
        else
          continue;
        marker.eraseFromParent();
      }
    return true;
  }
};

} // namespace

void parkInputs(TargetPassConfig &passes, AnalysisID early) {
  passes.insertPass(early, new MarkInputs);
  passes.insertPass(&XRayInstrumentationID, new UseLanes);
}
