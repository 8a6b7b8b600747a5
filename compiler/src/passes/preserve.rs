//! Keeps the optimiser from hiding errors or inventing them before the checks go in.

use crate::ir::{Linkage, Module, Value};
use crate::passes::heap;

/// Stops LLVM from speculating or widening loads, which could be reported though the source never
/// made them.
const NO_SPECULATION: &str = "sanitize_address";
/// Stops LLVM from deleting an access that it can see is through null.
const KEEP_NULL_ACCESSES: &str = "null_pointer_is_valid";
/// At zero, small arrays are not turned into vectors, which would erase a bad index. The back end
/// still does that once the checks are in.
const VECTOR_PROMOTION_LIMIT: &str = "amdgpu-promote-alloca-to-vector-max-regs";

pub(crate) fn run(module: Module) {
    for function in module.definitions() {
        forbid_speculation(function);
        // Unoptimised code calls these. Inlined, they show the user's line and the pointer's root.
        let name = function.name();
        if heap::is_wrapper(&name) || is_atomic_wrapper(&name) {
            function.remove_attribute("optnone");
            function.remove_attribute("noinline");
            function.add_attribute("alwaysinline");
            if function.is_replaceable() {
                function.set_linkage(Linkage::LLVMLinkOnceODRLinkage);
            }
        }
    }
}

pub(crate) fn forbid_speculation(function: Value) {
    function.add_attribute(NO_SPECULATION);
    function.add_attribute(KEEP_NULL_ACCESSES);
    function.set_attribute(VECTOR_PROMOTION_LIMIT, "0");
}

/// LLVM gives a kernel with that attribute a hostcall buffer, which needs atomics across PCIe.
pub(crate) fn allow_speculation(function: Value) {
    function.remove_attribute(NO_SPECULATION);
}

pub(crate) fn undo(module: Module) {
    for function in module.functions() {
        allow_speculation(function);
        function.remove_attribute(VECTOR_PROMOTION_LIMIT);
    }
}

/// Whether this is the mangled name of `atomicAdd` or one of its kin.
pub(super) fn is_atomic_wrapper(symbol: &str) -> bool {
    const OPERATIONS: [&str; 11] = [
        "Add", "Sub", "Exch", "Min", "Max", "Inc", "Dec", "CAS", "And", "Or", "Xor",
    ];
    let Some(rest) = symbol.strip_prefix("_Z") else {
        return false;
    };
    let name = rest
        .trim_start_matches('L')
        .trim_start_matches(|c: char| c.is_ascii_digit());
    let mut operations = ["atomic", "unsafeAtomic", "safeAtomic"]
        .into_iter()
        .filter_map(|start| name.strip_prefix(start));
    operations.any(|operation| OPERATIONS.iter().any(|known| operation.starts_with(known)))
}
