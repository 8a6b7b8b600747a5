// What only LLVM's back end knows: which values are the same in all lanes, and a GPU's features.
// src/ir/uniformity.rs declares this.

#include "llvm/Analysis/CycleAnalysis.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/Analysis/UniformityAnalysis.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/PassInstrumentation.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

// Null if this LLVM was built without the target.
static TargetMachine *machineFor(const Triple &triple) {
  // A machine keeps the subtargets that it has made, which are costly.
  static thread_local std::unique_ptr<TargetMachine> machine;
  if (!machine || machine->getTargetTriple() != triple) {
    std::string error;
    const Target *target = TargetRegistry::lookupTarget(triple, error);
    machine.reset(target ? target->createTargetMachine(triple, "", "", {}, std::nullopt) : nullptr);
  }
  return machine.get();
}

extern "C" bool hipsan_has_feature(LLVMValueRef value, const char *name, size_t length) {
  Function &function = *unwrap<Function>(value);
  TargetMachine *machine = machineFor(function.getParent()->getTargetTriple());
  return machine && machine->getSubtargetImpl(function)->checkFeatures("+" + std::string(name, length));
}

extern "C" void hipsan_test_uniformity(LLVMValueRef value, LLVMUseRef *uses, bool *uniform, size_t count) {
  Function &function = *unwrap<Function>(value);
  TargetMachine *machine = machineFor(function.getParent()->getTargetTriple());
  if (!machine)
    return;
  FunctionAnalysisManager analyses;
  analyses.registerPass([] { return PassInstrumentationAnalysis(); });
  analyses.registerPass([&] { return machine->getTargetIRAnalysis(); });
  analyses.registerPass([] { return DominatorTreeAnalysis(); });
  analyses.registerPass([] { return CycleAnalysis(); });
  analyses.registerPass([] { return UniformityInfoAnalysis(); });
  const UniformityInfo &info = analyses.getResult<UniformityInfoAnalysis>(function);
  for (size_t index = 0; index < count; ++index)
    uniform[index] = !info.isDivergentUse(*unwrap(uses[index]));
}
