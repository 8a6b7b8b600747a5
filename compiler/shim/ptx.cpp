// Readies a module for LLVM's NVPTX back end. src/ir/ptx.rs declares these, and says what they do.

#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/DIBuilder.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/LowerMemIntrinsics.h"

using namespace llvm;

extern "C" {

void hipsan_expand_move(LLVMValueRef call) {
  auto *move = unwrap<MemMoveInst>(call);
  IRBuilder<> builder(move);
  // LLVM compares the two addresses, which it can only do in one space.
  auto flat = [&](Value *pointer) { return builder.CreateAddrSpaceCast(pointer, builder.getPtrTy()); };
  CallInst *flatMove = builder.CreateMemMove(flat(move->getRawDest()), move->getDestAlign(), flat(move->getRawSource()),
                                             move->getSourceAlign(), move->getLength(), move->isVolatile());
  expandMemMoveAsLoop(cast<MemMoveInst>(flatMove), TargetTransformInfo(move->getDataLayout()));
  flatMove->eraseFromParent();
  move->eraseFromParent();
}

void hipsan_keep_only_line_directives(LLVMModuleRef handle) {
  Module &module = *unwrap(handle);
  stripNonLineTableDebugInfo(module);
  DebugInfoFinder found;
  found.processModule(module);
  // A unit's kind cannot be changed, so each is replaced.
  if (NamedMDNode *units = module.getNamedMetadata("llvm.dbg.cu"))
    units->clearOperands();
  DenseMap<DICompileUnit *, DICompileUnit *> replacements;
  for (DICompileUnit *unit : found.compile_units())
    replacements[unit] = DIBuilder(module).createCompileUnit(unit->getSourceLanguage(), unit->getFile(), unit->getProducer(),
                                                             unit->isOptimized(), "", 0, "", DICompileUnit::DebugDirectivesOnly);
  for (DISubprogram *function : found.subprograms())
    if (function->getUnit())
      function->replaceUnit(replacements[function->getUnit()]);
}

} // extern "C"
