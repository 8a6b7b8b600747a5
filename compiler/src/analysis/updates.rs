//! Finds the stores that change what they have read, such as that of `counts[bin] += 1`.
//!
//! When several lanes make one at the same address, all but one change is lost, even though they store
//! the same value. That does no harm where doing it twice is doing it once, as with `|=` and `max`. Nor
//! where the change was made of all lanes' values, as in `*count += __popcll(__ballot(hit))`.

use std::collections::HashSet;

use super::locals::{local_at, stores_to};
use crate::ir::{Opcode, Value};

/// How many values to follow back from a store.
const FOLLOWED_VALUES: usize = 64;
const MAX_ADDRESS_DEPTH: u32 = 12;
/// Parts of the names of intrinsics, and of the functions that unoptimised code calls for them.
const ACROSS_LANES: [&str; 10] = [
    "ballot",
    "amdgcn.icmp",
    "activemask",
    "shfl",
    "permute",
    "permlane",
    "swizzle",
    "dpp",
    "readlane",
    "readfirstlane",
];

pub(crate) fn is_update(store: Value) -> bool {
    let pointer = store.operand(1);
    let is_old = |value: &Value| {
        value.is(Opcode::LLVMLoad) && is_same(value.operand(0), pointer, MAX_ADDRESS_DEPTH)
    };
    let crosses_lanes = |value: &Value| {
        let callee = value.is_call().then(|| value.callee()).flatten();
        callee.is_some_and(|it| ACROSS_LANES.iter().any(|part| it.name().contains(part)))
    };
    let changes_old = |&value: &Value| {
        let inputs = || sources(value, |it| is_arithmetic(it) || passes_on(it));
        is_arithmetic(value) && inputs().iter().any(is_old)
    };
    let value = store.operand(0);
    sources(value, passes_on).iter().any(changes_old)
        && !sources(value, |_| true).iter().any(crosses_lanes)
}

fn passes_on(value: Value) -> bool {
    use Opcode::*;
    matches!(
        value.opcode(),
        Some(LLVMTrunc | LLVMZExt | LLVMSExt | LLVMFPTrunc | LLVMFPExt | LLVMPHI)
    )
}

fn is_arithmetic(value: Value) -> bool {
    use Opcode::*;
    matches!(
        value.opcode(),
        Some(LLVMAdd | LLVMSub | LLVMMul | LLVMXor | LLVMShl | LLVMLShr | LLVMAShr)
            | Some(LLVMSDiv | LLVMUDiv | LLVMFAdd | LLVMFSub | LLVMFMul | LLVMFDiv | LLVMFNeg)
    ) || value.calls("llvm.fmuladd")
        || value.calls("llvm.fma.")
}

/// The instructions that `value` comes from, by way of local variables and of those that pass `test`.
fn sources(value: Value, test: impl Fn(Value) -> bool) -> Vec<Value> {
    let mut found = Vec::from_iter(value.is_instruction().then_some(value));
    let (mut seen, mut next) = (HashSet::from([value]), 0);
    while let Some(&value) = found.get(next).filter(|_| next < FOLLOWED_VALUES) {
        next += 1;
        let inputs = if value.is(Opcode::LLVMLoad) {
            let stores = local_at(value.operand(0))
                .map(stores_to)
                .unwrap_or_default();
            stores.into_iter().map(|it| it.operand(0)).collect()
        } else if test(value) {
            value.operands()
        } else {
            Vec::new()
        };
        found.extend(
            inputs
                .into_iter()
                .filter(|&it| it.is_instruction() && seen.insert(it)),
        );
    }
    found
}

/// Unoptimised code works an address out anew for each use.
fn is_same(a: Value, b: Value, depth: u32) -> bool {
    use Opcode::*;
    let (a, b) = (a.without_casts(), b.without_casts());
    if a == b || depth == 0 || !a.is_instruction() || !b.is_instruction() {
        return a == b;
    }
    let repeats = match a.opcode() {
        Some(LLVMAlloca | LLVMPHI | LLVMAtomicRMW | LLVMAtomicCmpXchg) => false,
        // Such as those behind `threadIdx.x`.
        Some(LLVMCall) => a.arguments().is_empty() || a.calls("__ockl_get_"),
        _ => true,
    };
    let (ours, theirs) = (a.operands(), b.operands());
    repeats
        && (a.opcode(), a.ty(), ours.len()) == (b.opcode(), b.ty(), theirs.len())
        && ours
            .into_iter()
            .zip(theirs)
            .all(|(a, b)| is_same(a, b, depth - 1))
}
