// Takes a function's parameters apart by their types in the source. src/ir/parameters.rs declares this.

#include "llvm/BinaryFormat/Dwarf.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/DebugProgramInstruction.h"
#include "llvm/IR/Function.h"
#include "llvm/IR/Instruction.h"

using namespace llvm;

namespace {

// `encoding` is DWARF's. It is zero for a type that is only declared.
using Visitor = void (*)(void *context, const char *name, size_t length, uint64_t offset, uint64_t size, unsigned encoding);

struct Walk {
  void *context;
  Visitor visitor;
  // Bounds the work for one parameter.
  unsigned left = 256;

  static const DIType *bare(const DIType *type) {
    while (auto *derived = dyn_cast_or_null<DIDerivedType>(type)) {
      if (derived->getSizeInBits() && derived->getTag() != dwarf::DW_TAG_typedef)
        break;
      type = derived->getBaseType();
    }
    return type;
  }

  static bool holdsData(const DINode *node) {
    auto *member = dyn_cast<DIDerivedType>(node);
    if (!member || member->isStaticMember() || member->isBitField() || member->isVirtual() ||
        (member->getTag() != dwarf::DW_TAG_member && member->getTag() != dwarf::DW_TAG_inheritance))
      return false;
    auto *record = dyn_cast_or_null<DICompositeType>(bare(member->getBaseType()));
    return !record || record->getBaseType() || record->isForwardDecl() || any_of(record->getElements(), holdsData);
  }

  void found(const std::string &name, uint64_t offset, uint64_t size, unsigned encoding) {
    visitor(context, name.data(), name.size(), offset, size, encoding);
  }

  void visit(const DIType *type, const std::string &name, uint64_t offset, uint64_t size) {
    if (left == 0)
      return;
    --left;
    type = bare(type);
    if (auto *basic = dyn_cast_or_null<DIBasicType>(type))
      return found(name, offset, size, basic->getEncoding());
    if (isa_and_nonnull<DIDerivedType>(type))
      return found(name, offset, size, dwarf::DW_ATE_address);
    auto *composite = dyn_cast_or_null<DICompositeType>(type);
    if (!composite || composite->isForwardDecl())
      return found(name, offset, size, 0);
    if (composite->getTag() == dwarf::DW_TAG_enumeration_type)
      return visit(composite->getBaseType(), name, offset, size);
    if (composite->getTag() == dwarf::DW_TAG_array_type)
      return visitElements(bare(composite->getBaseType()), name, offset, size);

    SmallVector<DINode *> members;
    copy_if(composite->getElements(), std::back_inserter(members), holdsData);
    // The members of a union say the same in several ways.
    if (composite->getTag() == dwarf::DW_TAG_union_type)
      members.truncate(std::min<size_t>(members.size(), 1));
    for (DINode *node : members) {
      auto *member = cast<DIDerivedType>(node);
      const DIType *inner = bare(member->getBaseType());
      // A wrapper is known by its own name, but what a lambda has captured is not.
      bool isNamed = (members.size() > 1 || composite->getName().empty()) && !member->getName().empty();
      visit(inner, isNamed ? name + "." + member->getName().str() : name, offset + member->getOffsetInBits() / 8,
            (member->getSizeInBits() || !inner ? member->getSizeInBits() : inner->getSizeInBits()) / 8);
    }
  }

  // A long array of numbers is data, and says little of a launch.
  void visitElements(const DIType *element, const std::string &name, uint64_t offset, uint64_t size) {
    uint64_t each = element ? element->getSizeInBits() / 8 : 0;
    if (each == 0 || (isa<DIBasicType>(element) && size / each > 8))
      return;
    for (uint64_t index = 0; index < size / each && left > 0; ++index)
      visit(element, name + "[" + std::to_string(index) + "]", offset + index * each, each);
  }
};

const DILocalVariable *variableOf(const Argument &parameter) {
  const DISubprogram *subprogram = parameter.getParent()->getSubprogram();
  auto isIt = [&](const DILocalVariable *variable) {
    return variable && variable->getScope() == subprogram && variable->getArg() == parameter.getArgNo() + 1;
  };
  if (!subprogram)
    return nullptr;
  for (const MDNode *node : subprogram->getRetainedNodes())
    if (isIt(dyn_cast<DILocalVariable>(node)))
      return cast<DILocalVariable>(node);
  // Unoptimised code lists none.
  for (const Instruction &instruction : parameter.getParent()->getEntryBlock())
    for (const DbgVariableRecord &record : filterDbgVars(instruction.getDbgRecordRange()))
      if (isIt(record.getVariable()))
        return record.getVariable();
  return nullptr;
}

} // namespace

extern "C" bool hipsan_visit_parts(LLVMValueRef parameter, uint64_t size, void *context, Visitor visitor) {
  const DILocalVariable *variable = variableOf(*unwrap<Argument>(parameter));
  if (!variable || variable->getName().empty())
    return false;
  Walk{context, visitor}.visit(variable->getType(), variable->getName().str(), 0, size);
  return true;
}
