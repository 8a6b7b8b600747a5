//! Moves out of a run what need not be copied with its accesses.
//!
//! Most of what lies between two loads is arithmetic on the first, which can as well follow the second.

use std::collections::HashSet;

use crate::analysis::access::Access;
use crate::ir::{Opcode, Value};

/// Leaves between `start` and the last of `accesses` only what those must follow.
pub(super) fn thin_out(start: Value, accesses: &[Value]) {
    let Some(&last) = accesses.last() else {
        return;
    };
    let mut between = Vec::from_iter(
        std::iter::successors(Some(start), |it| Some(it.next())).take_while(|&it| it != last),
    );
    hoist_shared_steps(&mut between, start, last);

    let mut needed = HashSet::<_>::from_iter(accesses.iter().copied());
    needed.extend(last.operands().into_iter().chain([start]));
    let mut passed = Access::all_of(last);
    let (mut after, mut is_blocked) = (last.next(), false);
    for instruction in between.into_iter().rev() {
        let own = Access::all_of(instruction);
        let can_move = match own[..] {
            [] => instruction.has_no_effect(),
            [access] => !is_blocked && passed.iter().all(|&it| access.commutes_with(it)),
            _ => false,
        };
        if can_move && !needed.contains(&instruction) {
            instruction.move_before(after);
            after = instruction;
        } else {
            is_blocked |= own.is_empty() && !can_move;
            needed.extend(instruction.operands());
            passed.extend(own);
        }
    }
}

/// The registers that an access's result then takes until the run ends.
pub(super) fn words_loaded(access: Value) -> u64 {
    match access.is(Opcode::LLVMLoad) {
        true => access.function().module().size_of(access.ty()).div_ceil(4),
        false => 0,
    }
}

/// Moves before `start` the constant steps from an earlier value that are used after the run too. Their copies
/// would meet in a phi, which takes registers, and which the back end cannot fold into an access's offset.
fn hoist_shared_steps(between: &mut Vec<Value>, start: Value, last: Value) {
    let inside = HashSet::<_>::from_iter(between.iter().copied());
    let mut steps = HashSet::new();
    for &it in between.iter().filter(|&&it| is_constant_step(it)) {
        if !inside.contains(&it.operand(0)) || steps.contains(&it.operand(0)) {
            steps.insert(it);
        }
    }
    let mut shared = HashSet::new();
    for &step in between.iter().rev().filter(|it| steps.contains(it)) {
        let is_outside = |it: &Value| *it != last && !inside.contains(it) || shared.contains(it);
        if step.users().iter().any(is_outside) {
            shared.insert(step);
        }
    }
    for step in between.extract_if(.., |it| shared.contains(it)) {
        step.move_before(start);
    }
}

fn is_constant_step(value: Value) -> bool {
    use Opcode::*;
    matches!(
        value.opcode(),
        Some(LLVMGetElementPtr | LLVMAdd | LLVMOr | LLVMSExt | LLVMZExt)
    ) && value.operands()[1..].iter().all(|it| it.is_constant())
}
