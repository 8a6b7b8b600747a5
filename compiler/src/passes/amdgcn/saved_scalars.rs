//! Has kernels that are short of scalar registers call verdicts that give theirs back.
//!
//! That takes one vector register, which small kernels are spared. `shim/saved_scalars.cpp` does the
//! saving, once registers are allocated.

use std::collections::HashMap;

use hipsan_abi::symbols;

use super::library::is_verdict;
use crate::ir::{Module, Opcode, Value};
use crate::target::{is_kernel, space};

/// `shim/lanes.h` says what these two mean.
const LENDS_LANES: &str = "hipsan-lends-lanes";
const SAVES_SCALARS: &str = "hipsan-saves-scalars";
/// So many words of arguments and answers no longer fit beside a verdict's registers.
const MANY_WORDS: u64 = 28;
/// Nor do the masks and results of so many checks.
const MANY_CALLS: usize = 32;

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
    let lookup = module.function(&format!("{}{}", symbols::LOOKUP, symbols::WITHOUT_FRAME));
    for function in counts.keys().chain(&lookup) {
        function.add_attribute(LENDS_LANES);
    }
    for verdict in verdicts {
        let mut calls = verdict.call_sites();
        calls.retain(|call| counts.contains_key(&call.function()));
        let saving = match calls.len() {
            0 => continue,
            all if all == verdict.users().len() => verdict,
            _ => verdict.copy_function(),
        };
        saving.add_attribute(LENDS_LANES);
        saving.add_attribute(SAVES_SCALARS);
        for call in calls {
            call.replace_operand(verdict, saving);
        }
    }
}

/// Those that the kernel reads from its launch's block.
fn argument_words(kernel: Value) -> u64 {
    let module = kernel.module();
    let is_read = |load: &Value| load.operand(0).address_space() == Some(space::CONSTANT);
    let members = kernel.instructions_of(&[Opcode::LLVMLoad]).into_iter().filter(is_read);
    let used = |parameter: &Value| !parameter.users().is_empty();
    let values = members.chain(kernel.parameters().into_iter().filter(used));
    values.map(|it| module.size_of(it.ty()).div_ceil(4)).sum()
}
