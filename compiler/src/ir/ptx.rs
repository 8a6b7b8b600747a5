//! The functions of `shim/ptx.cpp`.

use llvm_sys::prelude::{LLVMModuleRef, LLVMValueRef};

use super::{Module, Value};

#[allow(unsafe_code, reason = "declares functions of the shim")]
unsafe extern "C" {
    fn hipsan_expand_move(call: LLVMValueRef);
    fn hipsan_keep_only_line_directives(module: LLVMModuleRef);
}

impl Value {
    /// Replaces this `memmove` with loops.
    pub(crate) fn expand_move(self) {
        assert!(self.calls("llvm.memmove."));
        llvm!(hipsan_expand_move(self.raw_call()));
    }
}

impl Module {
    /// Leaves the debug information that `-gline-directives-only` would have given.
    pub(crate) fn keep_only_line_directives(self) {
        llvm!(hipsan_keep_only_line_directives(self.raw()));
    }
}
