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
}

impl Drop for Ranges {
    fn drop(&mut self) {
        llvm!(hipsan_ranges_delete(self.0));
    }
}
