//! Finds the roots that are asked about at most once each time that they are computed.
//!
//! If the base cache lacks such a root, a call to look it up could save only one other call. So the
//! comparison fails instead, and the verdict finds the object.

use std::collections::{HashMap, HashSet};

use super::plan::{Mode, Plan};
use crate::analysis::probe::Probe;
use crate::ir::{Loops, Value};

pub(super) fn roots(function: Value, plan: &Plan) -> HashSet<Value> {
    let mut verdicts = HashMap::<Value, Vec<Value>>::new();
    for check in plan.checks.iter().filter(|it| it.mode == Mode::AtRoot) {
        let instruction = check.access.instruction;
        if !matches!(Probe::of(instruction), Some(Probe::Range | Probe::Sweep)) {
            for &root in &check.provenance.roots {
                verdicts.entry(root).or_default().push(instruction);
            }
        }
    }
    // A pointer that moves through a loop comes from its root by a merge.
    for check in &plan.checks {
        for root in (check.provenance.roots.iter()).filter(|&&it| it != check.address.anchor) {
            verdicts.remove(root);
        }
    }
    verdicts.retain(|_, all| all.len() == 1);
    if verdicts.is_empty() {
        return HashSet::new();
    }
    let loops = Loops::of(function);
    verdicts.retain(|root, all| {
        let start = root.is_instruction().then(|| root.block());
        !loops.repeats_without(all[0].block(), start.unwrap_or(function.entry()))
    });
    verdicts.into_keys().collect()
}
