// LLVM utilities that its C interface lacks. src/ir/shim.rs declares them, and the methods that
// call them say what they do. Nothing here is particular to hipsan.

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Analysis/ConstantFolding.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Operator.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/IR/ReplaceConstant.h"
#include "llvm/Support/KnownBits.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/CallPromotionUtils.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/Local.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"
#include "llvm/Transforms/Utils/PromoteMemToReg.h"

using namespace llvm;

static const char *text(StringRef string, size_t *length) {
  *length = string.size();
  return string.data();
}

// A copy gets the vector that its elements were taken from.
static Value *vectorOf(ArrayRef<Value *> elements, Type *type, IRBuilder<> &builder) {
  using namespace PatternMatch;
  Value *source;
  auto isInPlace = [&](auto it) { return match(it.value(), m_ExtractElt(m_Specific(source), m_SpecificInt(it.index()))); };
  if (match(elements[0], m_ExtractElt(m_Value(source), m_Value())) && source->getType() == type &&
      all_of(enumerate(elements), isInPlace))
    return source;
  Value *vector = PoisonValue::get(type);
  for (auto [index, element] : enumerate(elements))
    vector = builder.CreateInsertElement(vector, element, index);
  return vector;
}

extern "C" {

void hipsan_emit_error(LLVMModuleRef module, const char *message, size_t length) {
  unwrap(module)->getContext().emitError(StringRef(message, length));
}

void hipsan_erase_named_metadata(LLVMModuleRef module, const char *name, size_t length) {
  if (NamedMDNode *node = unwrap(module)->getNamedMetadata(StringRef(name, length)))
    node->eraseFromParent();
}

LLVMBasicBlockRef hipsan_split_before(LLVMValueRef value) {
  Instruction *instruction = unwrap<Instruction>(value);
  return wrap(instruction->getParent()->splitBasicBlock(instruction));
}

void hipsan_move_before(LLVMValueRef instruction, LLVMValueRef position) {
  unwrap<Instruction>(instruction)->moveBefore(unwrap<Instruction>(position)->getIterator());
}

LLVMValueRef hipsan_join_accesses(LLVMValueRef *values, unsigned count) {
  ArrayRef<Value *> parts(unwrap(values), count);
  auto *first = cast<Instruction>(parts.front());
  auto *type = FixedVectorType::get(getLoadStoreType(first), count);
  IRBuilder<> builder(isa<LoadInst>(first) ? first : cast<Instruction>(parts.back()));
  builder.SetCurrentDebugLocation(first->getDebugLoc());
  Instruction *whole;
  if (auto *load = dyn_cast<LoadInst>(first)) {
    whole = builder.CreateAlignedLoad(type, load->getPointerOperand(), load->getAlign());
    for (auto [index, part] : enumerate(parts))
      part->replaceAllUsesWith(builder.CreateExtractElement(whole, index));
  } else {
    auto stored = map_to_vector(parts, [](Value *part) { return cast<StoreInst>(part)->getValueOperand(); });
    Value *vector = vectorOf(stored, type, builder);
    whole = builder.CreateAlignedStore(vector, getLoadStorePointerOperand(first), getLoadStoreAlignment(first));
  }
  return wrap(propagateMetadata(whole, parts));
}

void hipsan_erase_if_dead(LLVMValueRef value) {
  RecursivelyDeleteTriviallyDeadInstructions(unwrap(value));
}

void hipsan_remove_unreachable_blocks(LLVMValueRef function) {
  EliminateUnreachableBlocks(*unwrap<Function>(function));
}

void hipsan_fold_constants(LLVMValueRef value) {
  Function &function = *unwrap<Function>(value);
  for (bool changed = true; changed;) {
    changed = removeUnreachableBlocks(function);
    for (Instruction &instruction : instructions(function))
      if (Constant *result = ConstantFoldInstruction(&instruction, function.getDataLayout())) {
        changed |= !instruction.use_empty();
        instruction.replaceAllUsesWith(result);
      }
  }
}

bool hipsan_gep_terms(LLVMModuleRef module, LLVMValueRef value, int64_t *constant, void *context,
                      void (*term)(void *, LLVMValueRef, int64_t)) {
  const DataLayout &layout = unwrap(module)->getDataLayout();
  auto *gep = unwrap<GEPOperator>(value);
  unsigned width = layout.getIndexTypeSizeInBits(gep->getType());
  SmallMapVector<Value *, APInt, 4> terms;
  APInt offset(width, 0);
  if (width > 64 || !gep->collectOffset(layout, width, terms, offset))
    return false;
  *constant = offset.getSExtValue();
  for (auto &[index, scale] : terms)
    term(context, wrap(index), scale.getSExtValue());
  return true;
}

unsigned hipsan_trailing_zeros(LLVMModuleRef module, LLVMValueRef value) {
  return computeKnownBits(unwrap(value), unwrap(module)->getDataLayout()).countMinTrailingZeros();
}

void hipsan_signed_range(LLVMModuleRef module, LLVMValueRef value, int64_t *min, int64_t *max) {
  SimplifyQuery query(unwrap(module)->getDataLayout());
  ConstantRange range = computeConstantRangeIncludingKnownBits(unwrap(value), true, query);
  // Neither of those sees that a value was widened from a signed one.
  unsigned bits = ComputeMaxSignificantBits(unwrap(value), query.DL);
  range = range.intersectWith(ConstantRange::getFull(bits).signExtend(range.getBitWidth()), ConstantRange::Signed);
  *min = range.getSignedMin().trySExtValue().value_or(INT64_MIN);
  *max = range.getSignedMax().trySExtValue().value_or(INT64_MAX);
}

void hipsan_promote_allocas(LLVMValueRef function, LLVMValueRef *allocas, size_t count) {
  SmallVector<AllocaInst *> promotable;
  for (LLVMValueRef alloca : ArrayRef(allocas, count))
    if (isAllocaPromotable(unwrap<AllocaInst>(alloca)))
      promotable.push_back(unwrap<AllocaInst>(alloca));
  DominatorTree dominators(*unwrap<Function>(function));
  PromoteMemToReg(promotable, dominators);
}

unsigned hipsan_parameter_index(LLVMValueRef parameter) { return unwrap<Argument>(parameter)->getArgNo(); }

bool hipsan_is_pure(LLVMValueRef function) {
  return unwrap<Function>(function)->doesNotAccessMemory();
}

bool hipsan_is_pure_call(LLVMValueRef call) { return unwrap<CallBase>(call)->doesNotAccessMemory(); }

bool hipsan_has_address_taken(LLVMValueRef function) {
  return unwrap<Function>(function)->hasAddressTaken(nullptr, false, true, /*IgnoreLLVMUsed=*/true);
}

void hipsan_delete_body(LLVMValueRef value) {
  unwrap<Function>(value)->deleteBody();
  unwrap<Function>(value)->setComdat(nullptr);
}

LLVMValueRef hipsan_copy_function(LLVMValueRef function) {
  ValueToValueMapTy copies;
  return wrap(CloneFunction(unwrap<Function>(function), copies));
}

LLVMValueRef hipsan_move_body_to_wider_function(LLVMValueRef value, LLVMTypeRef *more, size_t count) {
  Function *old = unwrap<Function>(value);
  SmallVector<Type *> parameters(old->getFunctionType()->params());
  append_range(parameters, ArrayRef(unwrap(more), count));
  auto *type = FunctionType::get(old->getReturnType(), parameters, false);
  auto *wider = Function::Create(type, old->getLinkage(), old->getAddressSpace(), "", old->getParent());
  wider->copyAttributesFrom(old);
  wider->setLinkage(GlobalValue::InternalLinkage);
  wider->copyMetadata(old, 0);
  old->clearMetadata();
  wider->splice(wider->begin(), old);
  for (auto [from, to] : zip(old->args(), wider->args())) {
    from.replaceAllUsesWith(&to);
    to.takeName(&from);
  }
  return wrap(wider);
}

LLVMValueRef hipsan_widen_call(LLVMValueRef value, LLVMValueRef callee, LLVMValueRef *more, size_t count) {
  CallInst *old = unwrap<CallInst>(value);
  SmallVector<Value *> arguments(old->args());
  append_range(arguments, ArrayRef(unwrap(more), count));
  SmallVector<OperandBundleDef> bundles;
  old->getOperandBundlesAsDefs(bundles);
  auto *call = CallInst::Create(unwrap<Function>(callee), arguments, bundles, "", old->getIterator());
  call->setCallingConv(old->getCallingConv());
  call->setAttributes(old->getAttributes());
  call->copyMetadata(*old);
  call->copyIRFlags(old);
  call->takeName(old);
  old->replaceAllUsesWith(call);
  old->eraseFromParent();
  return wrap(call);
}

void hipsan_copy_parameter_attributes(LLVMValueRef call, LLVMValueRef function) {
  Function *callee = unwrap<Function>(function);
  unwrap<CallBase>(call)->setAttributes(callee->getAttributes().removeFnAttributes(callee->getContext()));
}

void hipsan_call_directly_if_equal(LLVMValueRef instruction, LLVMValueRef function) {
  CallBase *call = unwrap<CallBase>(instruction);
  Function *callee = unwrap<Function>(function);
  if (!isLegalToPromote(*call, callee))
    return;
  // amdgcn's vtables hold global pointers, which LLVM would compare with the callee by a bitcast.
  call->setCalledOperand(IRBuilder<>(call).CreateAddrSpaceCast(call->getCalledOperand(), callee->getType()));
  promoteCallWithIfThenElse(*call, callee);
}

void hipsan_match_overloads_to_operands(LLVMValueRef value) {
  auto *call = unwrap<MemIntrinsic>(value);
  SmallVector<Type *> overloads{call->getRawDest()->getType()};
  if (auto *transfer = dyn_cast<MemTransferInst>(call))
    overloads.push_back(transfer->getRawSource()->getType());
  overloads.push_back(call->getLength()->getType());
  call->setCalledFunction(
      Intrinsic::getOrInsertDeclaration(call->getModule(), call->getIntrinsicID(), overloads));
}

void hipsan_write_only_hidden_memory(LLVMValueRef call) {
  unwrap<CallBase>(call)->setMemoryEffects(MemoryEffects::argMemOnly(ModRefInfo::Ref) |
                                           MemoryEffects::otherMemOnly(ModRefInfo::Ref) |
                                           MemoryEffects::inaccessibleMemOnly());
}

void hipsan_expand_constant_users(LLVMValueRef global) {
  convertUsersOfConstantsToInstructions({unwrap<Constant>(global)});
}

bool hipsan_has_no_address_flag(LLVMValueRef value) {
  auto *global = unwrap<GlobalValue>(value);
  return global->hasSanitizerMetadata() && global->getSanitizerMetadata().NoAddress;
}

void hipsan_set_no_address_flag(LLVMValueRef global) {
  unwrap<GlobalValue>(global)->setNoSanitizeMetadata();
}

void hipsan_copy_variable_attributes(LLVMValueRef to, LLVMValueRef from) {
  auto *copy = unwrap<GlobalVariable>(to), *original = unwrap<GlobalVariable>(from);
  copy->copyAttributesFrom(original);
  copy->copyMetadata(original, 0);
  copy->setConstant(original->isConstant());
  copy->setComdat(original->getComdat());
  copy->setAlignment(original->getAlign().value_or(original->getDataLayout().getPreferredAlign(original)));
}

void hipsan_keep(LLVMModuleRef module, LLVMValueRef *globals, size_t count) {
  appendToCompilerUsed(*unwrap(module), ArrayRef(unwrap<GlobalValue>(globals, count), count));
}

void hipsan_stop_keeping(LLVMModuleRef module, LLVMValueRef global) {
  removeFromUsedLists(*unwrap(module), [&](Constant *used) { return used == unwrap(global); });
  unwrap<Constant>(global)->removeDeadConstantUsers();
}

void hipsan_drop_debug_values(LLVMValueRef function) {
  auto isLocal = [](const Value *value) { return value && isa<AllocaInst>(value->stripPointerCasts()); };
  for (Instruction &instruction : instructions(unwrap<Function>(function)))
    for (DbgVariableRecord &record : make_early_inc_range(filterDbgVars(instruction.getDbgRecordRange())))
      if (!isLocal(record.isDbgAssign() ? record.getAddress() : record.hasArgList() ? nullptr : record.getVariableLocationOp(0)))
        record.eraseFromParent();
}

void hipsan_drop_debug_declaration(LLVMValueRef alloca) {
  for (DbgVariableRecord *record : findDVRDeclares(unwrap(alloca)))
    record->eraseFromParent();
  at::deleteAssignmentMarkers(unwrap<Instruction>(alloca));
}

LLVMMetadataRef hipsan_debug_variable(LLVMValueRef storage) {
  Value *value = unwrap(storage);
  if (auto *global = dyn_cast<GlobalVariable>(value)) {
    SmallVector<DIGlobalVariableExpression *> expressions;
    global->getDebugInfo(expressions);
    return expressions.empty() ? nullptr : wrap(expressions.front()->getVariable());
  }
  if (isa<Constant>(value))
    return nullptr;
  for (DbgVariableRecord *record : findDVRDeclares(value))
    return wrap(record->getVariable());
  if (auto *alloca = dyn_cast<AllocaInst>(value))
    for (DbgVariableRecord *record : at::getDVRAssignmentMarkers(alloca))
      return wrap(record->getVariable());
  // The optimiser turns the declaration of a scalar whose address is taken into this form.
  for (DbgVariableRecord *record : findDVRValues(value))
    if (record->getExpression()->startsWithDeref())
      return wrap(record->getVariable());
  return nullptr;
}

const char *hipsan_debug_variable_name(LLVMMetadataRef variable, size_t *length) {
  return text(unwrap<DIVariable>(variable)->getName(), length);
}

LLVMMetadataRef hipsan_subprogram_of(LLVMMetadataRef scope) {
  auto *local = dyn_cast_or_null<DILocalScope>(unwrap(scope));
  return local ? wrap(local->getSubprogram()) : nullptr;
}

const char *hipsan_subprogram_symbol(LLVMMetadataRef node, size_t *length) {
  auto *subprogram = unwrap<DISubprogram>(node);
  StringRef symbol = subprogram->getLinkageName();
  return text(symbol.empty() ? subprogram->getName() : symbol, length);
}

} // extern "C"
