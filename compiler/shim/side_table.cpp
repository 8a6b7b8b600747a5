// What src/ir/side_table.rs needs of LLVM and its C interface lacks.

#include "llvm/ADT/DenseSet.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"

using namespace llvm;

extern "C" {

void hipsan_set_location(LLVMValueRef instruction, LLVMMetadataRef location, unsigned discriminator) {
  unwrap<Instruction>(instruction)
      ->setDebugLoc(unwrap<DILocation>(location)->cloneWithDiscriminator(discriminator));
}

void hipsan_place_in_file(LLVMValueRef value, const char *file, size_t length) {
  Function *function = unwrap<Function>(value);
  Module &module = *function->getParent();
  if (function->getSubprogram() || module.debug_compile_units().empty())
    return;
  DICompileUnit *unit = *module.debug_compile_units_begin();
  LLVMContext &context = module.getContext();
  DIFile *source = DIFile::get(context, StringRef(file, length), "");
  auto *type = DISubroutineType::get(context, DINode::FlagZero, 0, MDTuple::get(context, {}));
  auto *place = DISubprogram::getDistinct(context, source, function->getName(), "", source, 1, type, 1, nullptr, 0, 0,
                                          DINode::FlagArtificial, DISubprogram::SPFlagDefinition, unit);
  function->setSubprogram(place);
  DILocation *first = DILocation::get(context, 1, 0, place);
  DenseMap<const MDNode *, MDNode *> cache;
  // What was inlined from functions that have lines keeps them.
  auto within = [&](const DILocation *own) {
    return DILocation::get(context, own->getLine(), own->getColumn(), own->getScope(),
                           DebugLoc::appendInlinedAt(own, first, context, cache));
  };
  for (Instruction &instruction : instructions(function)) {
    instruction.dropDbgRecords();
    instruction.setDebugLoc(instruction.getDebugLoc() ? within(instruction.getDebugLoc()) : first);
    updateLoopMetadataDebugLocations(instruction, [&](Metadata *operand) -> Metadata * {
      auto *own = dyn_cast_or_null<DILocation>(operand);
      return own ? within(own) : operand;
    });
  }
}

void hipsan_touch_only_hidden_memory(LLVMValueRef call) {
  unwrap<CallBase>(call)->setOnlyAccessesInaccessibleMemory();
}

void hipsan_declare_moved_variables(LLVMValueRef value) {
  Function *function = unwrap<Function>(value);
  DenseSet<DebugVariable> declared;
  SmallVector<DbgVariableRecord *> replaced;
  for (Instruction &instruction : instructions(function))
    for (DbgVariableRecord &record : filterDbgVars(instruction.getDbgRecordRange())) {
      Value *address = record.isDbgValue() ? nullptr : record.getAddress();
      if (!address || !address->getType()->isPointerTy() || record.getFragment())
        continue;
      const DataLayout &layout = function->getDataLayout();
      APInt offset(layout.getIndexTypeSizeInBits(address->getType()), 0);
      auto *base = dyn_cast<AllocaInst>(address->stripAndAccumulateConstantOffsets(layout, offset, true));
      if (!base || base == address || !base->isStaticAlloca())
        continue;
      replaced.push_back(&record);
      if (!declared.insert(DebugVariable(&record)).second)
        continue;
      DIExpression *expression = record.isDbgAssign() ? record.getAddressExpression() : record.getExpression();
      expression = DIExpression::prepend(expression, DIExpression::ApplyOffset, offset.getSExtValue());
      DbgVariableRecord::createDVRDeclare(base, record.getVariable(), expression, record.getDebugLoc().get(), record);
    }
  for (DbgVariableRecord *record : replaced)
    record->eraseFromParent();
}

} // extern "C"
