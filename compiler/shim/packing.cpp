// Puts off LLVM's SLP vectoriser until the checks are in, and keeps it from loads and stores.
//
// It makes the packed arithmetic of AMD's GPUs, without which some kernels take more instructions and registers.
// But one element of a vector has no source line, and a vector may be loaded together with the gaps in it.
// The back end still joins neighbouring accesses.

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Transforms/Vectorize/SLPVectorizer.h"

using namespace llvm;

// In src/plugin.rs.
extern "C" bool hipsan_awaits_checks(LLVMModuleRef module);

namespace {

void setVolatile(Instruction *access, bool isVolatile) {
  if (auto *load = dyn_cast<LoadInst>(access))
    load->setVolatile(isVolatile);
  else
    cast<StoreInst>(access)->setVolatile(isVolatile);
}

struct PackArithmetic : PassInfoMixin<PackArithmetic> {
  // The user's flags have asked for the vectoriser.
  std::shared_ptr<bool> wasPutOff;

  explicit PackArithmetic(std::shared_ptr<bool> wasPutOff) : wasPutOff(std::move(wasPutOff)) {}

  PreservedAnalyses run(Function &function, FunctionAnalysisManager &analyses) {
    Module *module = function.getParent();
    if (!*wasPutOff || !module->getTargetTriple().isAMDGCN() || function.getName().starts_with("__hipsan_") ||
        hipsan_awaits_checks(wrap(module)))
      return PreservedAnalyses::all();
    SmallVector<Instruction *> accesses;
    for (Instruction &instruction : instructions(function))
      if (isa<LoadInst, StoreInst>(instruction) && !instruction.isVolatile())
        accesses.push_back(&instruction);
    for (Instruction *access : accesses)
      setVolatile(access, true);
    PreservedAnalyses kept = SLPVectorizerPass().run(function, analyses);
    for (Instruction *access : accesses)
      setVolatile(access, false);
    return kept;
  }
};

} // namespace

// Call it after the checks' own callback is registered.
void putOffPacking(PassBuilder &builder) {
  auto wasPutOff = std::make_shared<bool>(false);
  if (auto *instrumentation = builder.getPassInstrumentationCallbacks())
    instrumentation->registerShouldRunOptionalPassCallback([=](StringRef pass, Any unit) {
      auto function = any_cast<const Function *>(&unit);
      if (pass != "SLPVectorizerPass" || !function || !hipsan_awaits_checks(wrap((*function)->getParent())))
        return true;
      *wasPutOff = true;
      return false;
    });
  builder.registerOptimizerLastEPCallback([=](ModulePassManager &passes, OptimizationLevel, ThinOrFullLTOPhase) {
    passes.addPass(createModuleToFunctionPassAdaptor(PackArithmetic(wasPutOff)));
  });
}
