//! Ways to leave information for the emulator in a code object.

use llvm_sys::LLVMAttributeFunctionIndex;
use llvm_sys::core::LLVMGetCallSiteStringAttribute;
use llvm_sys::prelude::{LLVMMetadataRef, LLVMValueRef};

use super::{Builder, DebugLocation, Value};

#[allow(unsafe_code, reason = "declares functions of the shim")]
unsafe extern "C" {
    fn hipsan_set_location(instruction: LLVMValueRef, at: LLVMMetadataRef, discriminator: u32);
    fn hipsan_place_in_file(function: LLVMValueRef, file: *const u8, length: usize);
    fn hipsan_touch_only_hidden_memory(call: LLVMValueRef);
    fn hipsan_declare_moved_variables(function: LLVMValueRef);
}

impl Value {
    /// Of an instruction.
    pub(crate) fn set_location(self, location: DebugLocation, discriminator: u32) {
        llvm!(hipsan_set_location(
            self.raw_instruction(),
            location.raw(),
            discriminator
        ));
    }

    /// Of a function: if it has no debug information, puts all of it on the first line of `file`.
    pub(crate) fn place_in_file(self, file: &str) {
        llvm!(hipsan_place_in_file(
            self.raw_function(),
            file.as_ptr(),
            file.len()
        ));
    }

    /// Whether it is a [marker](Builder::marker) with this attribute.
    pub(crate) fn is_marker(self, attribute: &str) -> bool {
        self.is_call()
            && !llvm!(LLVMGetCallSiteStringAttribute(
                self.raw_call(),
                LLVMAttributeFunctionIndex,
                attribute.as_ptr().cast(),
                attribute.len() as u32
            ))
            .is_null()
    }

    /// Of a function: lets the debug information find variables that were moved into a larger alloca.
    pub(crate) fn declare_moved_variables(self) {
        llvm!(hipsan_declare_moved_variables(self.raw_function()));
    }
}

impl Builder {
    /// Emits an instruction that does nothing, and that stays where it is with this attribute.
    pub(crate) fn marker(&self, attribute: &str) -> Value {
        let call = self.call_assembly(self.module.void(), "s_nop 0", "", &[], true);
        llvm!(hipsan_touch_only_hidden_memory(call.raw_call()));
        call.add_attribute("nomerge");
        call.add_attribute(attribute);
        call
    }

    /// Emits an assembly comment that the optimiser keeps. Its operands are constants.
    pub(crate) fn comment(&self, text: &str, operands: &[Value]) {
        let constraints = vec!["i"; operands.len()].join(",");
        let call = self.call_assembly(self.module.void(), text, &constraints, operands, true);
        // If it could write any, it would hinder the optimiser. If none, equal ones would be merged.
        llvm!(hipsan_touch_only_hidden_memory(call.raw_call()));
    }
}
