// Links a library into a module, in a time that depends only on how much of the library is needed.
//
// `Module::link` in src/ir/module.rs calls both functions.

#include "llvm/ADT/STLExtras.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Module.h"

using namespace llvm;

// The two modules may have a variable in different address spaces.
static void replace(GlobalValue &old, GlobalValue &by) {
  old.replaceAllUsesWith(ConstantExpr::getPointerBitCastOrAddrSpaceCast(&by, old.getType()));
}

extern "C" {

LLVMModuleRef hipsan_read_needed(LLVMModuleRef user, const char *bitcode, size_t length) {
  Module &module = *unwrap(user);
  std::unique_ptr<Module> library =
      expectedToOptional(getLazyBitcodeModule({StringRef(bitcode, length), ""}, module.getContext())).value_or(nullptr);
  if (!library)
    return nullptr;
  auto isNeeded = [&](Function &it) {
    return it.isMaterializable() && (module.getFunction(it.getName()) || !it.materialized_use_empty());
  };
  for (Module::iterator next; (next = find_if(*library, isNeeded)) != library->end();)
    if (errorToBool(next->materialize()))
      return nullptr;
  for (Function &function : *library)
    if (function.isMaterializable())
      function.deleteBody();
  return errorToBool(library->materializeAll()) ? nullptr : wrap(library.release());
}

void hipsan_absorb(LLVMModuleRef into, LLVMModuleRef from) {
  Module &module = *unwrap(into);
  std::unique_ptr<Module> other(unwrap(from));
  for (GlobalObject *global : to_vector(make_pointer_range(other->global_objects()))) {
    GlobalValue *own = global->hasLocalLinkage() ? nullptr : module.getNamedValue(global->getName());
    if (own && (global->isDeclaration() || !own->isDeclaration())) {
      replace(*global, *own);
      continue;
    }
    if (global->isDeclaration() && global->use_empty())
      continue;
    global->setComdat(nullptr);
    global->removeFromParent();
    if (auto *function = dyn_cast<Function>(global))
      module.getFunctionList().push_back(function);
    else
      module.insertGlobalVariable(cast<GlobalVariable>(global));
    if (own) {
      replace(*own, *global);
      global->takeName(own);
      own->eraseFromParent();
    }
  }
}

} // extern "C"
