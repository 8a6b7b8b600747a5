//! A thin, safe interface to LLVM's IR, and the only place in the passes with `unsafe`.
//!
//! `handle` has the types and checks each use of them. The other files have their methods, by
//! subject. A method that is documented for one kind of value panics on any other.

/// Calls into LLVM.
macro_rules! llvm {
    ($call:expr) => {{
        #[allow(unsafe_code, reason = "the one place that calls LLVM's C interface")]
        // SAFETY: each pointer comes from a `raw` method of a handle, which has checked that it is
        // live and of the kind that the call needs, or else straight from LLVM.
        let result = unsafe { $call };
        result
    }};
}

mod builder;
mod debug;
mod function;
mod global;
mod handle;
mod instruction;
mod loops;
mod members;
mod module;
mod parameters;
mod ptx;
mod ranges;
mod shim;
mod side_table;
mod types;
mod uniformity;
mod value;

use std::ffi::c_char;

pub(crate) use builder::Builder;
pub(crate) use debug::SourceLine;
pub(crate) use handle::{
    Block, DebugLocation, DebugVariable, Metadata, Module, Type, Value, release_handles,
};
pub(crate) use llvm_sys::{
    LLVMAtomicOrdering as Ordering, LLVMIntPredicate as Predicate, LLVMLinkage as Linkage,
    LLVMOpcode as Opcode,
};
pub(crate) use loops::{Loop, Loops, Recurrence, clone_region};
pub(crate) use members::{Members, Subscript};
pub(crate) use ranges::Ranges;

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
///
/// # Safety
/// `first` is null or in a list, through which `next` steps.
#[allow(unsafe_code, reason = "follows LLVM's pointers")]
unsafe fn list<Raw, Item>(
    first: *mut Raw,
    next: unsafe extern "C" fn(*mut Raw) -> *mut Raw,
    wrap: impl Fn(*mut Raw) -> Item,
) -> Vec<Item> {
    let present = |raw: *mut Raw| (!raw.is_null()).then_some(raw);
    std::iter::successors(present(first), |&raw| present(llvm!(next(raw))))
        .map(wrap)
        .collect()
}
