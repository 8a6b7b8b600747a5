//! Ways to leave information in a code object without changing its code.

use llvm_sys::LLVMInlineAsmDialect;
use llvm_sys::core::*;
use llvm_sys::prelude::{LLVMMetadataRef, LLVMValueRef};

use super::{Builder, DebugLocation, Ordering, Value};

unsafe extern "C" {
    fn hipsan_set_location(instruction: LLVMValueRef, at: LLVMMetadataRef, discriminator: u32);
    fn hipsan_touch_only_hidden_memory(call: LLVMValueRef);
    fn hipsan_declare_moved_variables(function: LLVMValueRef);
}

impl Value {
    /// Of an instruction.
    pub(crate) fn set_location(self, location: DebugLocation, discriminator: u32) {
        llvm!(hipsan_set_location(self.0, location.0, discriminator));
    }

    /// Of a function: lets the debug information find variables that were moved into a larger alloca.
    pub(crate) fn declare_moved_variables(self) {
        llvm!(hipsan_declare_moved_variables(self.0));
    }

    /// Whether this is a fence or an atomic write that orders what comes before it.
    pub(crate) fn releases(self) -> bool {
        use super::Opcode::*;
        use Ordering::*;
        let ordering = match self.opcode() {
            Some(LLVMAtomicCmpXchg) => llvm!(LLVMGetCmpXchgSuccessOrdering(self.0)),
            Some(LLVMFence | LLVMStore | LLVMAtomicRMW) => llvm!(LLVMGetOrdering(self.0)),
            _ => return false,
        };
        matches!(
            ordering,
            LLVMAtomicOrderingRelease
                | LLVMAtomicOrderingAcquireRelease
                | LLVMAtomicOrderingSequentiallyConsistent
        )
    }

    /// Of a fence or an atomic access.
    pub(crate) fn has_scope(self, name: &str) -> bool {
        let named = llvm!(LLVMGetSyncScopeID(
            self.context(),
            name.as_ptr().cast(),
            name.len()
        ));
        llvm!(LLVMGetAtomicSyncScopeID(self.0)) == named
    }

    /// Of an instruction.
    pub(crate) fn is_inline_assembly(self) -> bool {
        self.is_call() && !llvm!(LLVMIsAInlineAsm(LLVMGetCalledValue(self.0))).is_null()
    }
}

impl Builder {
    /// Emits assembler directives that stay where they are. Their operands are constants.
    pub(crate) fn directives(&self, text: &str, operands: &[Value]) {
        let types: Vec<_> = operands.iter().map(|operand| operand.ty()).collect();
        let signature = self.module.void().function(&types);
        let constraints = vec!["i"; operands.len()].join(",");
        let assembly = llvm!(LLVMGetInlineAsm(
            signature.0,
            text.as_ptr().cast(),
            text.len(),
            constraints.as_ptr().cast(),
            constraints.len(),
            1,
            0,
            LLVMInlineAsmDialect::LLVMInlineAsmDialectATT,
            0
        ));
        let call = self.call_as(signature, Value(assembly), operands);
        // If it could write any, later loads would not be scalar. If none, equal ones would be merged.
        llvm!(hipsan_touch_only_hidden_memory(call.0));
    }
}
