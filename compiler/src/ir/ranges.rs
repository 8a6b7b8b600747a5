//! The range of an integer at one instruction, given the branches and loops that lead there.

use std::ffi::c_void;

use llvm_sys::prelude::LLVMValueRef;

use super::Value;

#[allow(unsafe_code, reason = "declares functions of the shim")]
unsafe extern "C" {
    fn hipsan_ranges_new(function: LLVMValueRef) -> *mut c_void;
    fn hipsan_ranges_delete(ranges: *mut c_void);
    fn hipsan_signed_range_at(
        ranges: *mut c_void,
        value: LLVMValueRef,
        place: LLVMValueRef,
        min: *mut i64,
        max: *mut i64,
    );
    fn hipsan_implies(
        ranges: *mut c_void,
        premises: *const LLVMValueRef,
        count: usize,
        conclusion: LLVMValueRef,
        place: LLVMValueRef,
    ) -> bool;
    fn hipsan_result_lasts(ranges: *mut c_void, from: LLVMValueRef, to: LLVMValueRef) -> bool;
}

/// The function's code must stay as it is while this lives.
pub(crate) struct Ranges(*mut c_void);

impl Ranges {
    pub(crate) fn of(function: Value) -> Self {
        assert!(!function.is_declaration());
        Self(llvm!(hipsan_ranges_new(function.raw_function())))
    }

    /// The least and the greatest that `value` can be where `place` runs.
    pub(crate) fn signed(&self, value: Value, place: Value) -> (i64, i64) {
        let (mut min, mut max) = (0, 0);
        llvm!(hipsan_signed_range_at(
            self.0,
            value.raw(),
            place.raw_instruction(),
            &mut min,
            &mut max
        ));
        (min, max)
    }

    /// Whether `conclusion` holds where `place` runs, if all `premises` do. Only comparisons with constants count.
    pub(crate) fn implies(&self, premises: &[Value], conclusion: Value, place: Value) -> bool {
        let premises = Vec::from_iter(premises.iter().map(|it| it.raw()));
        llvm!(hipsan_implies(
            self.0,
            premises.as_ptr(),
            premises.len(),
            conclusion.raw(),
            place.raw_instruction()
        ))
    }

    /// Whether all lanes that run `to` have run `from` together: it always comes first, and in no loop that they may leave one by one.
    pub(crate) fn result_lasts(&self, from: Value, to: Value) -> bool {
        llvm!(hipsan_result_lasts(
            self.0,
            from.raw_instruction(),
            to.raw_instruction()
        ))
    }
}

impl Drop for Ranges {
    fn drop(&mut self) {
        llvm!(hipsan_ranges_delete(self.0));
    }
}
