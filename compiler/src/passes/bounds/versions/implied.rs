//! Spares forks the conditions that follow from others.
//!
//! Where `x < 32` has held for a row of a tile, the bounds of `tile[y][x]` need no test of their own.
//! And after `t < 256`, a later `t - 1 < 256` can ask whether that earlier fork has passed. Comparisons
//! with constants are exact, so only an error makes the later one take the slow way needlessly.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::conditions::Fork;
use crate::ir::{Opcode, Ranges, Value};

/// How far the operands of a condition are searched for those of another.
const DEPTH: u32 = 5;
/// Each result that is kept for later forks holds scalar registers until the last.
const MAX_LENDERS: usize = 3;
/// To keep one costs about as much as it saves the first.
const MIN_BORROWERS: usize = 2;
/// So many forks are tried for each value, which keeps the search linear.
const MAX_TRIED: usize = 4;

/// Takes conditions out of the forks, or puts an earlier fork in their place.
pub(super) fn drop_conditions(function: Value, forks: &mut [Fork]) {
    let limits = forks.iter().flat_map(Fork::limits);
    if limits.count() < 2 {
        return;
    }
    let ranges = Ranges::of(function);
    for fork in forks.iter_mut() {
        for condition in Vec::from_iter(fork.limits()) {
            let others = Vec::from_iter(fork.limits().filter(|&it| it != condition));
            let inputs = inputs(condition);
            if others.iter().any(|&it| inputs.contains(&subject(it)))
                && ranges.implies(&others, condition, fork.choice)
            {
                fork.conditions.retain(|&it| it != condition);
            }
        }
    }
    let mut loans = Vec::from_iter(loans(&ranges, forks));
    loans.retain(|(_, borrowers)| borrowers.len() >= MIN_BORROWERS);
    loans.sort_by_key(|(lender, borrowers)| (Reverse(borrowers.len()), *lender));
    for (lender, borrowers) in loans.into_iter().take(MAX_LENDERS) {
        let result = forks[lender].choice;
        for (borrower, condition) in borrowers {
            forks[borrower].conditions.retain(|&it| it != condition);
            forks[borrower].rely_on(result);
        }
    }
}

/// By the index of a fork, the conditions of later ones that its own imply, each with its fork's index.
fn loans(ranges: &Ranges, forks: &[Fork]) -> HashMap<usize, Vec<(usize, Value)>> {
    let mut lenders = HashMap::<Value, Vec<usize>>::new();
    for (index, fork) in forks.iter().enumerate() {
        if fork.earlier.is_empty() && fork.limits().count() == fork.conditions.len() {
            for condition in fork.limits() {
                lenders.entry(subject(condition)).or_default().push(index);
            }
        }
    }
    let mut loans = HashMap::<_, Vec<_>>::new();
    for (index, fork) in forks.iter().enumerate() {
        for condition in fork.limits() {
            let inputs = inputs(condition);
            let related = inputs.iter().filter_map(|it| lenders.get(it));
            let mut tried = related.flat_map(|all| all.iter().take(MAX_TRIED));
            let can_lend = |&&lender: &&usize| {
                ranges.result_lasts(forks[lender].choice, fork.choice)
                    && ranges.implies(&forks[lender].conditions, condition, fork.choice)
            };
            if let Some(&lender) = tried.find(can_lend) {
                loans.entry(lender).or_default().push((index, condition));
            }
        }
    }
    loans
}

/// The value that one of a fork's limits tells the range of.
fn subject(condition: Value) -> Value {
    let mut value = condition.operand(0);
    while value.is(Opcode::LLVMZExt)
        || value.is(Opcode::LLVMSExt)
        || value.is(Opcode::LLVMAdd) && value.operand(1).as_integer().is_some()
    {
        value = value.operand(0);
    }
    value
}

/// The values that it is computed from.
fn inputs(condition: Value) -> Vec<Value> {
    let (mut all, mut pending) = (Vec::new(), vec![(condition.operand(0), DEPTH)]);
    while let Some((value, depth)) = pending.pop() {
        if value.is_constant() || all.contains(&value) {
            continue;
        }
        all.push(value);
        if depth > 0 && value.is_arithmetic() {
            pending.extend(value.operands().into_iter().map(|it| (it, depth - 1)));
        }
    }
    all
}
