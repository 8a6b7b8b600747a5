//! What only LLVM's back end knows: which operands are the same in all lanes, and a GPU's features.

use std::ffi::c_char;

use llvm_sys::core::LLVMGetOperandUse;
use llvm_sys::prelude::{LLVMUseRef, LLVMValueRef};

use super::Value;

#[allow(unsafe_code, reason = "declares functions of the shim")]
unsafe extern "C" {
    fn hipsan_has_feature(function: LLVMValueRef, name: *const c_char, length: usize) -> bool;
    fn hipsan_test_uniformity(
        function: LLVMValueRef,
        uses: *mut LLVMUseRef,
        uniform: *mut bool,
        count: usize,
    );
}

impl Value {
    /// Of a function: whether its processor, with its flags, has the feature that LLVM names so.
    pub(crate) fn has_feature(self, name: &str) -> bool {
        llvm!(hipsan_has_feature(
            self.raw_function(),
            name.as_ptr().cast(),
            name.len()
        ))
    }

    /// Of a function. Each of `operands` is one of its instructions, and an operand's index.
    pub(crate) fn are_uniform(self, operands: &[(Self, usize)]) -> Vec<bool> {
        let mut uses: Vec<_> = operands
            .iter()
            .map(|&(user, index)| {
                llvm!(LLVMGetOperandUse(
                    user.raw_instruction(),
                    user.operand_index(index)
                ))
            })
            .collect();
        let mut uniform = vec![false; uses.len()];
        let (start, answers) = (uses.as_mut_ptr(), uniform.as_mut_ptr());
        llvm!(hipsan_test_uniformity(
            self.raw_function(),
            start,
            answers,
            uses.len()
        ));
        uniform
    }
}
