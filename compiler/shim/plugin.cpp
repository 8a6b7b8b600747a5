// Registers the Rust passes with LLVM's pass builder, which has no C interface.

#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Plugins/PassPlugin.h"

using namespace llvm;

// In src/plugin.rs. Each says whether it may have changed the IR.
extern "C" {
bool hipsan_at_start(LLVMModuleRef module, bool optimising);
bool hipsan_after_inlining(LLVMValueRef function);
bool hipsan_after_simplification(LLVMValueRef function);
bool hipsan_after_loop_optimisation(LLVMValueRef function);
bool hipsan_at_end(LLVMModuleRef module, bool optimising);
bool hipsan_at_link_start(LLVMModuleRef module, bool optimising);
bool hipsan_at_link_end(LLVMModuleRef module, bool optimising);
bool hipsan_alone(LLVMModuleRef module, const char *passes, size_t length);
}

extern "C" {
bool hipsan_keeps_lds_variables(LLVMModuleRef module);
}

// In back_end.cpp.
void joinBackEnd();
// In packing.cpp.
void putOffPacking(PassBuilder &builder);
// In from_spirv.cpp.
void lowerFromSpirv(Module &module, StringRef processor, StringRef features);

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

  // None of them adds or removes a block.
  PreservedAnalyses run(Function &function, FunctionAnalysisManager &) {
    return body(wrap(&function)) ? PreservedAnalyses::allInSet<CFGAnalyses>() : PreservedAnalyses::all();
  }
};

template <bool (*stage)(LLVMModuleRef, bool)> void add(ModulePassManager &passes, OptimizationLevel level) {
  passes.addPass(HipsanPass([=](LLVMModuleRef module) { return stage(module, level != OptimizationLevel::O0); }));
}

bool shouldRun(StringRef pass, Any unit) {
  auto module = any_cast<const Module *>(&unit);
  if (!module)
    return true;
  // It would take the counts that we give kernels for a profile, and weigh each of their calls.
  if (pass == "CGProfilePass")
    return !(*module)->getTargetTriple().isAMDGCN() || (*module)->getProfileSummary(false);
  // The back end's hook at the end of a link comes before ours, and would merge the LDS variables. It
  // does the same again when it generates code.
  return pass != "AMDGPULowerModuleLDSPass" || !hipsan_keeps_lds_variables(wrap(*module));
}

void registerCallbacks(PassBuilder &builder) {
  joinBackEnd();
  builder.registerPipelineStartEPCallback(add<hipsan_at_start>);
  builder.registerCGSCCOptimizerLateEPCallback([](CGSCCPassManager &passes, OptimizationLevel level) {
    if (level != OptimizationLevel::O0)
      passes.addPass(createCGSCCToFunctionPassAdaptor(HipsanFunctionPass(hipsan_after_inlining)));
  });
  builder.registerPeepholeEPCallback([](FunctionPassManager &passes, OptimizationLevel) {
    passes.addPass(HipsanFunctionPass(hipsan_after_simplification));
  });
  builder.registerVectorizerEndEPCallback([](FunctionPassManager &passes, OptimizationLevel) {
    passes.addPass(HipsanFunctionPass(hipsan_after_loop_optimisation));
  });
  builder.registerOptimizerLastEPCallback(
      [](ModulePassManager &passes, OptimizationLevel level, ThinOrFullLTOPhase) {
        add<hipsan_at_end>(passes, level);
      });
  putOffPacking(builder);
  builder.registerFullLinkTimeOptimizationEarlyEPCallback(add<hipsan_at_link_start>);
  builder.registerFullLinkTimeOptimizationLastEPCallback(add<hipsan_at_link_end>);
  if (auto *instrumentation = builder.getPassInstrumentationCallbacks())
    instrumentation->registerShouldRunOptionalPassCallback(shouldRun);
  builder.registerPipelineParsingCallback(
      [](StringRef name, ModulePassManager &passes, ArrayRef<PassBuilder::PipelineElement>) {
        if (name.consume_front("hipsan-from-spirv<") && name.consume_back(">")) {
          passes.addPass(HipsanPass([target = name.str()](LLVMModuleRef module) {
            auto [processor, features] = StringRef(target).split(';');
            lowerFromSpirv(*unwrap(module), processor, features);
            return true;
          }));
          return true;
        }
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
