// Registers the Rust passes with LLVM's pass builder, which has no C interface.

#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Plugins/PassPlugin.h"

using namespace llvm;

// In src/plugin.rs. Each says whether it may have changed the IR.
extern "C" {
bool hipsan_at_start(LLVMModuleRef module, bool optimising);
bool hipsan_after_inlining(LLVMValueRef function);
bool hipsan_after_loop_optimisation(LLVMValueRef function);
bool hipsan_at_end(LLVMModuleRef module, bool optimising, bool linking);
bool hipsan_after_link_time_optimisation(LLVMModuleRef module);
bool hipsan_alone(LLVMModuleRef module, const char *passes, size_t length);
}

// In back_end.cpp.
void joinBackEnd();

namespace {

struct HipsanPass : PassInfoMixin<HipsanPass> {
  std::function<bool(LLVMModuleRef)> body;

  explicit HipsanPass(std::function<bool(LLVMModuleRef)> body) : body(std::move(body)) {}

  PreservedAnalyses run(Module &module, ModuleAnalysisManager &) {
    return body(wrap(&module)) ? PreservedAnalyses::none() : PreservedAnalyses::all();
  }

  static bool isRequired() { return true; }
};

struct HipsanFunctionPass : PassInfoMixin<HipsanFunctionPass> {
  bool (*body)(LLVMValueRef);

  explicit HipsanFunctionPass(bool (*body)(LLVMValueRef)) : body(body) {}

  PreservedAnalyses run(Function &function, FunctionAnalysisManager &) {
    return body(wrap(&function)) ? PreservedAnalyses::none() : PreservedAnalyses::all();
  }
};

void addFinalPass(ModulePassManager &passes, OptimizationLevel level, bool linking) {
  passes.addPass(HipsanPass([=](LLVMModuleRef module) {
    return hipsan_at_end(module, level != OptimizationLevel::O0, linking);
  }));
}

void registerCallbacks(PassBuilder &builder) {
  joinBackEnd();
  builder.registerPipelineStartEPCallback([](ModulePassManager &passes, OptimizationLevel level) {
    passes.addPass(HipsanPass([=](LLVMModuleRef module) {
      return hipsan_at_start(module, level != OptimizationLevel::O0);
    }));
  });
  builder.registerCGSCCOptimizerLateEPCallback([](CGSCCPassManager &passes, OptimizationLevel level) {
    if (level != OptimizationLevel::O0)
      passes.addPass(createCGSCCToFunctionPassAdaptor(HipsanFunctionPass(hipsan_after_inlining)));
  });
  builder.registerVectorizerEndEPCallback([](FunctionPassManager &passes, OptimizationLevel) {
    passes.addPass(HipsanFunctionPass(hipsan_after_loop_optimisation));
  });
  builder.registerOptimizerLastEPCallback(
      [](ModulePassManager &passes, OptimizationLevel level, ThinOrFullLTOPhase) {
        addFinalPass(passes, level, false);
      });
  // By the last hook of link-time optimisation, the back end has merged the LDS variables.
  builder.registerFullLinkTimeOptimizationEarlyEPCallback(
      [](ModulePassManager &passes, OptimizationLevel level) { addFinalPass(passes, level, true); });
  builder.registerFullLinkTimeOptimizationLastEPCallback([](ModulePassManager &passes, OptimizationLevel) {
    passes.addPass(HipsanPass(hipsan_after_link_time_optimisation));
  });
  builder.registerPipelineParsingCallback(
      [](StringRef name, ModulePassManager &passes, ArrayRef<PassBuilder::PipelineElement>) {
        if (!name.consume_front("hipsan<") || !name.consume_back(">"))
          return false;
        passes.addPass(HipsanPass([list = name.str()](LLVMModuleRef module) {
          return hipsan_alone(module, list.data(), list.size());
        }));
        return true;
      });
}

} // namespace

extern "C" PassPluginLibraryInfo hipsan_plugin_info() {
  return {LLVM_PLUGIN_API_VERSION, "hipsan", "1", registerCallbacks};
}
