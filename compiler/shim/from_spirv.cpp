// Makes amdgcn IR of the IR that clang, or a translator, gives for `amdgcnspirv`.
//
// The two have the same ABI and intrinsics. They differ in the numbers of their address spaces, in
// their calling conventions, and in the names of the scopes of atomics. Types cannot be changed in
// place, so each global is made anew.

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Intrinsics.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"
#include "llvm/Transforms/Utils/ValueMapper.h"

using namespace llvm;

namespace {

enum Spirv { SpirvPrivate = 0, SpirvConstant = 2, SpirvGeneric = 4 };
enum Amdgcn { Flat = 0, Global = 1, ConstantMemory = 4, Private = 5 };

struct Types : ValueMapTypeRemapper {
  DenseMap<Type *, Type *> structures;

  Type *remapType(Type *type) override {
    LLVMContext &context = type->getContext();
    if (auto *pointer = dyn_cast<PointerType>(type))
      return PointerType::get(context, space(pointer->getAddressSpace()));
    if (auto *vector = dyn_cast<VectorType>(type))
      return VectorType::get(remapType(vector->getElementType()), vector->getElementCount());
    if (auto *array = dyn_cast<ArrayType>(type))
      return ArrayType::get(member(array->getElementType()), array->getNumElements());
    if (auto *function = dyn_cast<FunctionType>(type)) {
      auto parameters = map_to_vector(function->params(), [&](Type *each) { return remapType(each); });
      return FunctionType::get(remapType(function->getReturnType()), parameters, function->isVarArg());
    }
    auto *structure = dyn_cast<StructType>(type);
    if (!structure || structure->isOpaque())
      return type;
    if (Type *known = structures.lookup(type))
      return known;
    auto members = map_to_vector(structure->elements(), [&](Type *each) { return member(each); });
    if (equal(members, structure->elements()))
      return type;
    return structures[type] = structure->isLiteral()
                                  ? StructType::get(context, members, structure->isPacked())
                                  : StructType::create(context, members, structure->getName(), structure->isPacked());
  }

  // clang gives a class's pointer to its table of functions no space. It must stay 64 bits wide.
  Type *member(Type *type) {
    return type->isPointerTy() && type->getPointerAddressSpace() == SpirvPrivate ? type : remapType(type);
  }

  static unsigned space(unsigned spirv) {
    switch (spirv) {
    case SpirvPrivate:
      return Private;
    case SpirvConstant:
      return ConstantMemory;
    case SpirvGeneric:
      return Flat;
    default:
      return spirv;
    }
  }
};

void replace(GlobalValue &old, GlobalValue &fresh, Types &types, ValueToValueMapTy &values) {
  // Unlike `takeName`, this tells a function that it is an intrinsic.
  std::string name = old.getName().str();
  old.setName("");
  fresh.setName(name);
  values[&old] = ConstantExpr::getPointerBitCastOrAddrSpaceCast(&fresh, types.remapType(old.getType()));
}

GlobalVariable *declareAgain(GlobalVariable &old, Types &types) {
  Module &module = *old.getParent();
  // SPIR-V has `__constant__` variables in global memory.
  bool isConstant = old.isConstant() && old.getAddressSpace() == Global;
  auto *fresh = new GlobalVariable(module, types.member(old.getValueType()), old.isConstant(), old.getLinkage(), nullptr,
                                   "", nullptr, old.getThreadLocalMode(),
                                   isConstant ? ConstantMemory : Types::space(old.getAddressSpace()));
  fresh->copyAttributesFrom(&old);
  fresh->setComdat(old.getComdat());
  fresh->copyMetadata(&old, 0);
  // HIP finds these by name.
  if (old.isExternallyInitialized() && !old.hasLocalLinkage())
    fresh->setVisibility(GlobalValue::ProtectedVisibility);
  return fresh;
}

CallingConv::ID convention(CallingConv::ID spirv) {
  return spirv == CallingConv::SPIR_KERNEL ? CallingConv::AMDGPU_KERNEL : CallingConv::C;
}

AttributeList remapTypesIn(AttributeList attributes, Types &types, LLVMContext &context) {
  for (unsigned index : attributes.indexes())
    for (auto kind : {Attribute::ByRef, Attribute::ByVal, Attribute::StructRet, Attribute::ElementType})
      if (Type *type = attributes.getAttributeAtIndex(index, kind).getValueAsType())
        attributes = attributes.replaceAttributeTypeAtIndex(context, index, kind, types.remapType(type));
  return attributes;
}

Function *declareAgain(Function &old, Types &types, StringRef processor, StringRef features) {
  auto *type = cast<FunctionType>(types.remapType(old.getFunctionType()));
  Function *fresh = Function::Create(type, old.getLinkage(), Flat, "", old.getParent());
  fresh->copyAttributesFrom(&old);
  fresh->setComdat(old.getComdat());
  fresh->setAttributes(remapTypesIn(old.getAttributes(), types, old.getContext()));
  fresh->setCallingConv(convention(old.getCallingConv()));
  if (old.isIntrinsic())
    return fresh;
  fresh->addFnAttr("target-cpu", processor);
  fresh->addFnAttr("target-features", features);
  fresh->removeFnAttr("frame-pointer");
  if (fresh->getCallingConv() == CallingConv::AMDGPU_KERNEL) {
    MDNode *size = old.getMetadata("max_work_group_size");
    uint64_t threads = size ? mdconst::extract<ConstantInt>(size->getOperand(0))->getZExtValue() : 1024;
    fresh->addFnAttr("amdgpu-flat-work-group-size", ("1," + Twine(threads)).str());
    fresh->addFnAttr("uniform-work-group-size", "true");
    if (!fresh->hasLocalLinkage())
      fresh->setVisibility(GlobalValue::ProtectedVisibility);
  }
  return fresh;
}

void moveBody(Function &old, Function &fresh, ValueToValueMapTy &values, ValueMapper &mapper) {
  for (auto [from, to] : zip(old.args(), fresh.args())) {
    to.takeName(&from);
    values[&from] = &to;
  }
  fresh.copyMetadata(&old, 0);
  old.clearMetadata();
  fresh.splice(fresh.end(), &old);
  LLVMContext &context = fresh.getContext();
  for (Instruction &instruction : instructions(fresh)) {
    mapper.remapInstruction(instruction);
    for (DbgVariableRecord &record : filterDbgVars(instruction.getDbgRecordRange()))
      for (Value *place : SmallVector<Value *>(record.location_ops()))
        if (place && !isa<Instruction>(place))
          record.replaceVariableLocationOp(place, mapper.mapValue(*place), true);
    if (auto *call = dyn_cast<CallBase>(&instruction))
      call->setCallingConv(convention(call->getCallingConv()));
    if (auto scope = getAtomicSyncScopeID(&instruction)) {
      StringRef name = context.getSyncScopeName(*scope).value_or("");
      name = StringSwitch<StringRef>(name).Case("device", "agent").Case("subgroup", "wavefront").Default(name);
      setAtomicSyncScopeID(&instruction, context.getOrInsertSyncScopeID(name));
    }
  }
}

} // namespace

void lowerFromSpirv(Module &module, StringRef processor, StringRef features) {
  for (StringRef note : {"llvm.embedded.module", "llvm.cmdline"})
    if (GlobalVariable *variable = module.getNamedGlobal(note)) {
      removeFromUsedLists(module, [&](Constant *each) { return each == variable; });
      variable->removeDeadConstantUsers();
      variable->eraseFromParent();
    }
  auto variables = map_to_vector(module.globals(), [](GlobalVariable &each) { return &each; });
  auto functions = map_to_vector(module.functions(), [](Function &each) { return &each; });
  for (GlobalAlias &alias : make_early_inc_range(module.aliases())) {
    alias.replaceAllUsesWith(alias.getAliasee());
    alias.eraseFromParent();
  }

  Types types;
  ValueToValueMapTy values;
  ValueMapper mapper(values, RF_IgnoreMissingLocals | RF_NoModuleLevelChanges, &types);
  for (GlobalVariable *old : variables)
    replace(*old, *declareAgain(*old, types), types, values);
  for (Function *old : functions)
    replace(*old, *declareAgain(*old, types, processor, features), types, values);
  for (GlobalVariable *old : variables)
    if (old->hasInitializer())
      cast<GlobalVariable>(values[old]->stripPointerCasts())->setInitializer(mapper.mapConstant(*old->getInitializer()));
  for (Function *old : functions)
    moveBody(*old, *cast<Function>(values[old]), values, mapper);

  values.clear();
  for (GlobalVariable *old : variables)
    old->dropAllReferences();
  for (GlobalValue *old : concat<GlobalValue *>(variables, functions)) {
    old->removeDeadConstantUsers();
    old->replaceAllUsesWith(PoisonValue::get(old->getType()));
    old->eraseFromParent();
  }
  // Their names spell the types of their pointers.
  for (Function &function : make_early_inc_range(module))
    if (auto renamed = Intrinsic::remangleIntrinsicFunction(&function)) {
      function.replaceAllUsesWith(*renamed);
      function.eraseFromParent();
    }
  Triple triple("amdgcn-amd-amdhsa");
  module.setTargetTriple(triple);
  module.setDataLayout(triple.computeDataLayout());
}
