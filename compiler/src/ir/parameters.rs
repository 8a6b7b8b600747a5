//! The numbers and pointers that a parameter is made of, by its type in the source.

use std::ffi::{c_uint, c_void};

use hipsan_abi::info::{Argument, Form};
use llvm_sys::prelude::LLVMValueRef;

use super::Value;

type Visitor = extern "C" fn(*mut c_void, *const u8, usize, u64, u64, c_uint);

#[allow(unsafe_code, reason = "declares a function of the shim")]
unsafe extern "C" {
    fn hipsan_visit_parts(
        parameter: LLVMValueRef,
        size: u64,
        context: *mut c_void,
        visitor: Visitor,
    ) -> bool;
}

/// By DWARF's `DW_ATE_` numbers.
fn form(encoding: c_uint) -> Form {
    match encoding {
        1 => Form::Pointer,
        2 => Form::Bool,
        4 => Form::Float,
        5 | 6 => Form::Signed,
        7 | 8 | 16 => Form::Unsigned,
        _ => Form::Unknown,
    }
}

impl Value {
    /// Of a parameter that takes `size` bytes. The offsets count from its start. `None` if it has no
    /// debug information.
    pub(crate) fn parts_in_source(self, size: u32) -> Option<Vec<Argument>> {
        extern "C" fn push(
            parts: *mut c_void,
            name: *const u8,
            length: usize,
            offset: u64,
            size: u64,
            encoding: c_uint,
        ) {
            let name = llvm!(std::slice::from_raw_parts(name, length));
            llvm!(&mut *parts.cast::<Vec<Argument>>()).push(Argument {
                name: String::from_utf8_lossy(name).into_owned(),
                offset: offset as u32,
                size: size as u32,
                form: form(encoding),
            });
        }
        assert!(self.is_argument());
        let mut parts = Vec::<Argument>::new();
        let context = (&raw mut parts).cast();
        llvm!(hipsan_visit_parts(self.raw(), size.into(), context, push)).then_some(parts)
    }
}
