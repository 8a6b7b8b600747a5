//! Has kernels that are short of scalar registers call verdicts that give theirs back.
//!
//! That takes one vector register, which small kernels are spared. `shim/saved_scalars.cpp` does the
//! saving, once registers are allocated.

use std::collections::HashMap;

use hipsan_abi::symbols;

use super::library::is_verdict;
use crate::ir::{Module, Opcode, Value};
use crate::target::{is_kernel, space};

/// So many words of arguments and answers no longer fit beside a verdict's registers.
const MANY_WORDS: u64 = 28;
/// Nor do the masks and results of so many checks.
const MANY_CALLS: usize = 12;

pub(crate) fn save_scalars(module: Module) {
    let mut verdicts = module.definitions();
    verdicts.retain(|&it| is_verdict(it) && it.name().ends_with(symbols::WITHOUT_FRAME));
    let mut counts = HashMap::<Value, usize>::new();
    for call in verdicts.iter().flat_map(|verdict| verdict.call_sites()) {
        *counts.entry(call.function()).or_default() += 1;
    }
    counts.retain(|&caller, &mut calls| {
        is_kernel(caller) && (calls >= MANY_CALLS || argument_words(caller) >= MANY_WORDS)
    });
    for kernel in counts.keys() {
        kernel.add_attribute("hipsan-lends-lanes");
    }
    for verdict in verdicts {
        let mut calls = verdict.call_sites();
        calls.retain(|call| counts.contains_key(&call.function()));
        if calls.len() == verdict.users().len() {
            verdict.add_attribute("hipsan-saves-scalars");
        } else if !calls.is_empty() {
            let copy = verdict.copy_function();
            copy.add_attribute("hipsan-saves-scalars");
            for call in calls {
                call.replace_operand(verdict, copy);
            }
        }
    }
}

/// Those that the kernel reads from its launch's block.
fn argument_words(kernel: Value) -> u64 {
    let module = kernel.module();
    let is_read = |value: &Value| {
        value.is(Opcode::LLVMLoad) && value.operand(0).address_space() == Some(space::CONSTANT)
    };
    let members = kernel.instructions().into_iter().filter(is_read);
    let used = |parameter: &Value| !parameter.users().is_empty();
    let values = members.chain(kernel.parameters().into_iter().filter(used));
    values.map(|it| module.size_of(it.ty()).div_ceil(4)).sum()
}
