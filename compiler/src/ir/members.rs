//! The subscripts of member arrays and of rows, and the moving of the calls that stand for them.

use std::ffi::c_void;

use llvm_sys::prelude::{LLVMModuleRef, LLVMValueRef};

use super::{Module, Value};

type Visitor = unsafe extern "C" fn(*mut c_void, LLVMValueRef, *const [u64; 3], *const u8, usize);

#[allow(unsafe_code, reason = "declares functions of the shim")]
unsafe extern "C" {
    fn hipsan_members_new(module: LLVMModuleRef) -> *mut c_void;
    fn hipsan_members_delete(members: *mut c_void);
    fn hipsan_visit_subscripts(
        members: *mut c_void,
        pointer: LLVMValueRef,
        length: u64,
        context: *mut c_void,
        visit: Visitor,
    );
    fn hipsan_hoist_calls(function: LLVMValueRef, calls: *const LLVMValueRef, count: usize);
    fn hipsan_find_covered(
        function: LLVMValueRef,
        calls: *const LLVMValueRef,
        classes: *const [u32; 2],
        count: usize,
        covered: *mut bool,
    );
}

pub(crate) struct Members(*mut c_void);

pub(crate) struct Subscript {
    pub(crate) index: Value,
    /// Such as `state.gaps` or `tile[]`.
    pub(crate) array: String,
    pub(crate) count: u64,
    pub(crate) element_bytes: u64,
    /// Those of the structure whose first member the array is, or zero.
    pub(crate) whole_bytes: u64,
}

impl Members {
    pub(crate) fn of(module: Module) -> Self {
        Self(llvm!(hipsan_members_new(module.raw())))
    }

    /// Those that lead to an access of `length` bytes at `pointer`, innermost first.
    pub(crate) fn subscripts(&self, pointer: Value, length: u64) -> Vec<Subscript> {
        #[allow(unsafe_code, reason = "is called from the shim")]
        unsafe extern "C" fn add(
            found: *mut c_void,
            index: LLVMValueRef,
            numbers: *const [u64; 3],
            name: *const u8,
            length: usize,
        ) {
            // SAFETY: `found` is what is given below, and the shim's pointers last for this call.
            unsafe {
                let [count, element_bytes, whole_bytes] = *numbers;
                (*found.cast::<Vec<Subscript>>()).push(Subscript {
                    index: Value::from_raw(index),
                    array: String::from_utf8_lossy(std::slice::from_raw_parts(name, length))
                        .into_owned(),
                    count,
                    element_bytes,
                    whole_bytes,
                });
            }
        }
        let mut found = Vec::<Subscript>::new();
        llvm!(hipsan_visit_subscripts(
            self.0,
            pointer.raw(),
            length,
            (&raw mut found).cast(),
            add
        ));
        found
    }
}

impl Drop for Members {
    fn drop(&mut self) {
        llvm!(hipsan_members_delete(self.0));
    }
}

impl Value {
    /// Of a function: moves each of its `calls` out of the loops that always run it with the same operands.
    pub(crate) fn hoist(self, calls: &[Self]) {
        let calls = Vec::from_iter(calls.iter().map(|call| call.raw_call()));
        llvm!(hipsan_hoist_calls(
            self.raw_function(),
            calls.as_ptr(),
            calls.len()
        ));
    }

    /// Of a function: for each call, whether another always runs before it whose first number is one of its two.
    pub(crate) fn find_covered(self, calls: &[(Self, [u32; 2])]) -> Vec<bool> {
        let (raw, classes): (Vec<_>, Vec<_>) = calls
            .iter()
            .map(|&(call, class)| (call.raw_call(), class))
            .unzip();
        let mut covered = vec![false; calls.len()];
        llvm!(hipsan_find_covered(
            self.raw_function(),
            raw.as_ptr(),
            classes.as_ptr(),
            raw.len(),
            covered.as_mut_ptr()
        ));
        covered
    }
}
