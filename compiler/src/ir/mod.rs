//! A thin interface to LLVM's IR, and the only place in the passes with `unsafe`.
//!
//! Handles are plain pointers into the module that LLVM lent us, and are `Copy`. The contract, as
//! in LLVM's own C++, is that a handle is not used after what it names is erased, and that a
//! method is only called on the kind of value that it is documented for.
#![allow(unsafe_code, reason = "calls LLVM's C interface")]

/// Calls into LLVM.
macro_rules! llvm {
    ($call:expr) => {{
        // SAFETY: handles are live and of the right kind, by this module's contract.
        unsafe { $call }
    }};
}

mod builder;
mod debug;
mod function;
mod global;
mod instruction;
mod loops;
mod module;
mod shim;
mod side_table;
mod types;
mod uniformity;
mod value;

use std::ffi::c_char;

pub(crate) use builder::Builder;
pub(crate) use debug::{DebugLocation, DebugVariable, Metadata, SourceLine};
pub(crate) use function::Block;
pub(crate) use llvm_sys::{
    LLVMAtomicOrdering as Ordering, LLVMIntPredicate as Predicate, LLVMLinkage as Linkage,
    LLVMOpcode as Opcode,
};
pub(crate) use loops::{Loop, Loops, Recurrence, clone_region};
pub(crate) use module::Module;
pub(crate) use types::Type;
pub(crate) use value::Value;

const UNNAMED: *const c_char = c"".as_ptr();

/// Copies a string that LLVM returns together with its length.
fn text<Length: Default + TryInto<usize>>(
    get: impl FnOnce(&mut Length) -> *const c_char,
) -> String {
    String::from_utf8_lossy(&bytes(get)).into_owned()
}

fn bytes<Length: Default + TryInto<usize>>(
    get: impl FnOnce(&mut Length) -> *const c_char,
) -> Vec<u8> {
    let mut length = Length::default();
    let start = get(&mut length);
    if start.is_null() {
        return Vec::new();
    }
    llvm!(std::slice::from_raw_parts(
        start.cast(),
        length.try_into().unwrap_or(0)
    ))
    .to_vec()
}

/// Collects one of LLVM's linked lists, so that the caller may change it while iterating.
fn list<Raw, Item>(
    first: *mut Raw,
    next: unsafe extern "C" fn(*mut Raw) -> *mut Raw,
    wrap: impl Fn(*mut Raw) -> Item,
) -> Vec<Item> {
    let present = |raw: *mut Raw| (!raw.is_null()).then_some(raw);
    std::iter::successors(present(first), |&raw| present(llvm!(next(raw))))
        .map(wrap)
        .collect()
}
