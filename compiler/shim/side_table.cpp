// What src/ir/side_table.rs needs of LLVM and its C interface lacks.

#include "llvm/ADT/DenseSet.h"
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
