// Finds the member arrays and rows that a pointer was indexed from, in code as clang writes it.
// src/ir/members.rs declares this, and passes/members says which arrays count.

#include "llvm/ADT/StringSet.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/BinaryFormat/Dwarf.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Operator.h"
#include "llvm/Transforms/Utils/LoopUtils.h"

using namespace llvm;

namespace {

struct Array {
  // Without its own brackets.
  std::string name;
  // The bytes of the structure that it starts, or zero.
  uint64_t wholeBytes = 0;
};

Value *withoutCasts(Value *pointer) {
  while (auto *cast = dyn_cast<AddrSpaceCastOperator>(pointer))
    pointer = cast->getPointerOperand();
  return pointer;
}

// One that takes a single step into a structure or an array.
GEPOperator *asStep(Value *pointer) {
  auto *step = dyn_cast<GEPOperator>(withoutCasts(pointer));
  auto *first = step && step->getNumIndices() == 2 ? dyn_cast<Constant>(step->getOperand(1)) : nullptr;
  return first && first->isNullValue() ? step : nullptr;
}

const DIType *bare(const DIType *type) {
  for (auto *derived = dyn_cast_or_null<DIDerivedType>(type); derived && !derived->getSizeInBits();)
    derived = dyn_cast_or_null<DIDerivedType>(type = derived->getBaseType());
  return type;
}

// clang leaves no steps in the address of a global's part, so there the debug information is followed.
std::optional<Array> inVariable(const DIType *type, uint64_t offset, uint64_t bytes, std::string name,
                                std::optional<uint64_t> asMember) {
  auto *composite = dyn_cast_or_null<DICompositeType>(bare(type));
  if (!composite || composite->isVector())
    return std::nullopt;
  uint64_t size = composite->getSizeInBits() / 8;
  if (composite->getTag() == dwarf::DW_TAG_array_type) {
    for (DINode *dimension : composite->getElements()) {
      if (offset == 0 && size == bytes)
        return asMember ? std::optional(Array{name, *asMember}) : std::nullopt;
      auto *range = dyn_cast<DISubrange>(dimension);
      auto *count = range ? dyn_cast_if_present<ConstantInt *>(range->getCount()) : nullptr;
      if (!count || count->getSExtValue() <= 0 || !(size /= count->getZExtValue()))
        return std::nullopt;
      asMember = offset >= size ? std::optional<uint64_t>(0) : std::nullopt;
      offset %= size;
      name += "[]";
    }
    return inVariable(composite->getBaseType(), offset, bytes, name, asMember);
  }
  if (composite->getTag() == dwarf::DW_TAG_union_type)
    return std::nullopt;
  const DIDerivedType *holder = nullptr, *last = nullptr;
  for (DINode *element : composite->getElements()) {
    auto *member = dyn_cast<DIDerivedType>(element);
    if (!member || member->isStaticMember() ||
        !is_contained({dwarf::DW_TAG_member, dwarf::DW_TAG_inheritance}, member->getTag()))
      continue;
    last = member;
    if (member->getOffsetInBits() <= 8 * offset)
      holder = member;
  }
  if (!holder)
    return std::nullopt;
  uint64_t start = holder->getOffsetInBits() / 8;
  name += holder->getName().empty() ? "" : "." + holder->getName().str();
  return inVariable(holder->getBaseType(), offset - start, bytes, name,
                    holder == last ? std::nullopt : std::optional(start == 0 ? size : 0));
}

// clang may add bytes at a structure's end, which look like a member.
bool isTrailing(StructType *structure, unsigned field) {
  Type *last = structure->elements().back();
  bool mayBePadding = (last->isArrayTy() ? last->getArrayElementType() : last)->isIntegerTy(8);
  return field + 1 + mayBePadding >= structure->getNumElements();
}

struct Members {
  const DataLayout &layout;
  // Each is a member's offset and its name.
  StringSet<> declared;

  explicit Members(Module &module) : layout(module.getDataLayout()) {
    DebugInfoFinder finder;
    finder.processModule(module);
    for (DIType *type : finder.types())
      if (type->getTag() == dwarf::DW_TAG_member)
        declared.insert((Twine(type->getOffsetInBits()) + " " + type->getName()).str());
  }

  // A step has its member's name, with a number after it if that was taken.
  StringRef nameOfField(GEPOperator *step, StructType *structure, unsigned field) {
    uint64_t bits = layout.getStructLayout(structure)->getElementOffsetInBits(field);
    StringRef name = step->getName();
    while (!declared.contains((Twine(bits) + " " + name).str()) && !name.empty() && isDigit(name.back()))
      name = name.drop_back();
    return name;
  }

  std::string spell(Value *pointer) {
    pointer = withoutCasts(pointer);
    if (auto *load = dyn_cast<LoadInst>(pointer))
      return spell(load->getPointerOperand());
    auto *step = dyn_cast<GEPOperator>(pointer);
    if (!step)
      return isa<AllocaInst, Argument>(pointer) ? pointer->getName().split('.').first.str() : nameOfGlobal(pointer);
    std::string outer = spell(step->getPointerOperand());
    auto *structure = asStep(step) ? dyn_cast<StructType>(step->getSourceElementType()) : nullptr;
    if (!structure)
      return outer + "[]";
    StringRef field = nameOfField(step, structure, cast<ConstantInt>(step->getOperand(2))->getZExtValue());
    if (outer.empty() || outer == "this")
      return field.str();
    return outer + (isa<LoadInst>(withoutCasts(step->getPointerOperand())) ? "->" : ".") + field.str();
  }

  static DIGlobalVariable *described(Value *value) {
    SmallVector<DIGlobalVariableExpression *> expressions;
    if (auto *global = dyn_cast<GlobalVariable>(value))
      global->getDebugInfo(expressions);
    return expressions.empty() ? nullptr : expressions.front()->getVariable();
  }

  static std::string nameOfGlobal(Value *value) { return described(value) ? described(value)->getName().str() : ""; }

  // What `pointer` is, if it is a member or a row of this type that has an end of its own.
  std::optional<Array> arrayAt(Value *pointer, ArrayType *type) {
    if (isa<Constant>(pointer)) {
      APInt offset(layout.getIndexTypeSizeInBits(pointer->getType()), 0);
      DIGlobalVariable *variable = described(pointer->stripAndAccumulateConstantOffsets(layout, offset, true));
      if (!variable)
        return std::nullopt;
      return inVariable(variable->getType(), offset.getZExtValue(), layout.getTypeAllocSize(type),
                        variable->getName().str(), std::nullopt);
    }
    GEPOperator *step = asStep(pointer);
    if (!step || step->getResultElementType() != type)
      return std::nullopt;
    auto *constant = dyn_cast<ConstantInt>(step->getOperand(2));
    bool isFirst = constant && constant->isZero();
    auto *structure = dyn_cast<StructType>(step->getSourceElementType());
    if (structure ? isTrailing(structure, constant->getZExtValue()) : isFirst)
      return std::nullopt;
    return Array{spell(step), isFirst ? layout.getTypeAllocSize(structure).getFixedValue() : 0};
  }
};

} // namespace

extern "C" {

using Visitor = void (*)(void *context, LLVMValueRef index, const uint64_t *numbers, const char *name, size_t length);

Members *hipsan_members_new(LLVMModuleRef module) { return new Members(*unwrap(module)); }

void hipsan_members_delete(Members *members) { delete members; }

// The numbers are the array's length, the bytes of an element, and `Array::wholeBytes`.
void hipsan_visit_subscripts(Members *members, LLVMValueRef pointer, uint64_t length, void *context, Visitor visit) {
  GEPOperator *step = asStep(unwrap(pointer));
  // With another size, the address was cast.
  if (!step || (members->layout.getTypeStoreSize(step->getResultElementType()) != length &&
                members->layout.getTypeAllocSize(step->getResultElementType()) != length))
    return;
  while (step) {
    auto *type = dyn_cast<ArrayType>(step->getSourceElementType());
    if (auto array = type && type->getNumElements() > 1 ? members->arrayAt(step->getPointerOperand(), type) : std::nullopt) {
      uint64_t numbers[] = {type->getNumElements(), members->layout.getTypeAllocSize(type->getElementType()), array->wholeBytes};
      visit(context, wrap(step->getOperand(2)), numbers, array->name.data(), array->name.size());
    }
    GEPOperator *outer = asStep(step->getPointerOperand());
    step = outer && outer->getResultElementType() == step->getSourceElementType() ? outer : nullptr;
  }
}

// Moves each call out of the loops that always run it with the same operands.
void hipsan_hoist_calls(LLVMValueRef function, LLVMValueRef *calls, size_t count) {
  DominatorTree dominators(*unwrap<Function>(function));
  LoopInfo loops(dominators);
  for (LLVMValueRef handle : ArrayRef(calls, count)) {
    auto *call = unwrap<Instruction>(handle);
    while (Loop *loop = loops.getLoopFor(call->getParent())) {
      SmallVector<BasicBlock *> ends;
      loop->getExitingBlocks(ends);
      loop->getLoopLatches(ends);
      if (!loop->hasLoopInvariantOperands(call) ||
          !all_of(ends, [&](BasicBlock *end) { return dominators.dominates(call->getParent(), end); }))
        break;
      BasicBlock *before = loop->getLoopPreheader();
      before = before ? before : InsertPreheaderForLoop(loop, &dominators, &loops, nullptr, false);
      if (!before)
        break;
      call->moveBefore(before->getTerminator()->getIterator());
    }
  }
}

// Sets `covered[i]` if a call always runs before call `i` whose class is one of the two that `i` has: its own, and another.
void hipsan_find_covered(LLVMValueRef function, LLVMValueRef *calls, const uint32_t (*classes)[2], size_t count, bool *covered) {
  DominatorTree dominators(*unwrap<Function>(function));
  DenseMap<uint32_t, SmallVector<Instruction *>> byClass;
  for (size_t i = 0; i < count; ++i)
    byClass[classes[i][0]].push_back(unwrap<Instruction>(calls[i]));
  for (size_t i = 0; i < count; ++i) {
    auto precedes = [&](Instruction *other) {
      return other != unwrap(calls[i]) && dominators.dominates(other, unwrap<Instruction>(calls[i]));
    };
    covered[i] = any_of(classes[i], [&](uint32_t number) { return any_of(byClass[number], precedes); });
  }
}

} // extern "C"
