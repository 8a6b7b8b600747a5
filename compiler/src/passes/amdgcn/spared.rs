//! Chooses which registers kernels and the entry points that take no frame leave alone for each other.
//!
//! A kernel that is short of scalar registers lends one vector register, in whose lanes its verdicts
//! save what they change. Any other calls verdicts that keep off the registers in which it starts.
//! `shim/spared.h` says what the attributes mean.

use std::collections::{HashMap, HashSet};

use hipsan_abi::symbols;

use super::library::is_verdict;
use crate::analysis::arguments::is_kernel_argument;
use crate::analysis::pointer::Address;
use crate::analysis::uniformity::is_of_launch;
use crate::ir::{Loops, Module, Opcode, Value};
use crate::target::is_kernel;

const LENDS_LANES: &str = "hipsan-lends-lanes";
const SAVES_SCALARS: &str = "hipsan-saves-scalars";
const SPARES_FIRST_SCALARS: &str = "hipsan-spares-first-scalars";
/// So many words of arguments and answers no longer fit beside a verdict's registers.
const MANY_WORDS: u64 = 28;
/// Nor do the masks and results of so many checks.
const MANY_CALLS: usize = 32;
/// Fewer do where there is a loop, which holds all that does not change in it.
const MANY_CALLS_WITH_LOOP: usize = 10;

pub(crate) fn spare_registers(module: Module) {
    let mut entry_points = module.definitions();
    entry_points.retain(|it| {
        let name = it.name();
        name.starts_with(symbols::PREFIX)
            && name.ends_with(symbols::WITHOUT_FRAME)
            && !it.has_address_taken()
    });
    let (verdicts, lookups): (Vec<_>, Vec<_>) =
        entry_points.into_iter().partition(|&it| is_verdict(it));
    let mut counts = HashMap::<Value, usize>::new();
    for call in verdicts.iter().flat_map(|verdict| verdict.call_sites()) {
        *counts.entry(call.function()).or_default() += 1;
    }
    counts.retain(|&caller, &mut calls| is_kernel(caller) && is_crowded(caller, calls));
    for function in counts.keys().chain(&lookups) {
        function.add_attribute(LENDS_LANES);
    }
    for lookup in lookups {
        lookup.add_attribute(SPARES_FIRST_SCALARS);
    }
    for verdict in verdicts {
        let (of_lenders, others): (Vec<_>, Vec<_>) = (verdict.call_sites().into_iter())
            .partition(|call| counts.contains_key(&call.function()));
        if !of_lenders.is_empty() {
            let saving = if others.is_empty() {
                verdict
            } else {
                verdict.copy_function()
            };
            saving.add_attribute(LENDS_LANES);
            saving.add_attribute(SAVES_SCALARS);
            for call in of_lenders {
                call.replace_operand(verdict, saving);
            }
        }
        if !others.is_empty() {
            verdict.add_attribute(SPARES_FIRST_SCALARS);
        }
    }
}

fn is_crowded(kernel: Value, calls: usize) -> bool {
    calls >= MANY_CALLS
        || argument_words(kernel) >= MANY_WORDS
        || calls >= MANY_CALLS_WITH_LOOP && Loops::of(kernel).innermost().next().is_some()
}

/// Those that the kernel reads from its launch's block.
fn argument_words(kernel: Value) -> u64 {
    let module = kernel.module();
    let mut reads = kernel.instructions_of(&[Opcode::LLVMLoad]);
    let mut places = HashSet::new();
    reads.retain(|&load| {
        (is_of_launch(module, load) || is_kernel_argument(module, load))
            && places.insert(Address::of(module, load.operand(0)))
    });
    let used = kernel
        .parameters()
        .into_iter()
        .filter(|it| !it.users().is_empty());
    used.chain(reads)
        .map(|it| module.size_of(it.ty()).div_ceil(4))
        .sum()
}
