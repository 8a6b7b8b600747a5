//! Methods for values that are global variables or aliases. Those on linkage serve functions too.

use llvm_sys::LLVMVisibility::LLVMProtectedVisibility;
use llvm_sys::core::*;

use super::shim::*;
use super::{Linkage, Type, UNNAMED, Value};

impl Value {
    /// The type of what the global holds, or a function's signature.
    pub(crate) fn value_type(self) -> Type {
        llvm!(Type::from_raw(LLVMGlobalGetValueType(self.raw_global())))
    }

    pub(crate) fn is_declaration(self) -> bool {
        llvm!(LLVMIsDeclaration(self.raw_global())) != 0
    }

    pub(crate) fn linkage(self) -> Linkage {
        llvm!(LLVMGetLinkage(self.raw_global()))
    }

    pub(crate) fn set_linkage(self, linkage: Linkage) {
        llvm!(LLVMSetLinkage(self.raw_global(), linkage));
    }

    pub(crate) fn is_local(self) -> bool {
        matches!(
            self.linkage(),
            Linkage::LLVMInternalLinkage | Linkage::LLVMPrivateLinkage
        )
    }

    /// Whether the linker may put a different definition in this one's place.
    pub(crate) fn is_replaceable(self) -> bool {
        use Linkage::{LLVMCommonLinkage, LLVMLinkOnceAnyLinkage, LLVMWeakAnyLinkage};
        matches!(
            self.linkage(),
            LLVMWeakAnyLinkage | LLVMLinkOnceAnyLinkage | LLVMCommonLinkage
        )
    }

    /// Makes the variable one that the loader can find and the host can write.
    pub(crate) fn expose_to_host(self) {
        llvm!(LLVMSetVisibility(
            self.raw_variable(),
            LLVMProtectedVisibility
        ));
        llvm!(LLVMSetExternallyInitialized(self.raw_variable(), 1));
    }

    /// Makes the variable a constant that only its own code object can name.
    pub(crate) fn make_hidden_constant(self) {
        llvm!(LLVMSetVisibility(
            self.raw_variable(),
            llvm_sys::LLVMVisibility::LLVMHiddenVisibility
        ));
        llvm!(LLVMSetGlobalConstant(self.raw_variable(), 1));
    }

    pub(crate) fn initializer(self) -> Option<Self> {
        llvm!(Self::optional(LLVMGetInitializer(self.raw_variable())))
    }

    pub(crate) fn set_initializer(self, value: Self) {
        llvm!(LLVMSetInitializer(
            self.raw_variable(),
            value.raw_constant()
        ));
    }

    /// Whether the optimiser may read the variable's value from its initialiser.
    pub(crate) fn is_read_only(self) -> bool {
        llvm!(
            LLVMIsGlobalConstant(self.raw_variable()) != 0
                && LLVMIsExternallyInitialized(self.raw_variable()) == 0
        )
    }

    pub(crate) fn has_section(self) -> bool {
        let name = llvm!(LLVMGetSection(self.raw_global()));
        !name.is_null() && llvm!(*name) != 0
    }

    pub(crate) fn is_thread_local(self) -> bool {
        llvm!(LLVMIsThreadLocal(self.raw_variable())) != 0
    }

    /// Whether the global has `no_sanitize_address`.
    pub(crate) fn has_no_address_flag(self) -> bool {
        llvm!(hipsan_has_no_address_flag(self.raw_global()))
    }

    pub(crate) fn set_no_address_flag(self) {
        llvm!(hipsan_set_no_address_flag(self.raw_global()));
    }

    /// Copies all but the name, type, linkage and initialiser.
    pub(crate) fn copy_variable_attributes(self, from: Self) {
        llvm!(hipsan_copy_variable_attributes(
            self.raw_variable(),
            from.raw_variable()
        ));
    }

    /// A new, unnamed alias of this variable, with the type, linkage and visibility of `model`.
    pub(crate) fn alias_like(self, model: Self) -> Self {
        let space = self.address_space().unwrap_or(0);
        let alias = llvm!(Self::from_raw(LLVMAddAlias2(
            self.module().raw(),
            model.value_type().raw(),
            space,
            self.raw_variable(),
            UNNAMED
        )));
        alias.set_linkage(model.linkage());
        llvm!(LLVMSetVisibility(
            alias.raw(),
            LLVMGetVisibility(model.raw_global())
        ));
        alias
    }

    /// Turns the constant expressions that use this global in functions into instructions.
    pub(crate) fn expand_constant_users(self) {
        llvm!(hipsan_expand_constant_users(self.raw_global()));
    }

    pub(crate) fn erase_variable(self) {
        llvm!(LLVMDeleteGlobal(self.raw_variable()));
    }
}
