//! Chooses which values a kernel holds in registers, and which it computes where they are used.
//!
//! ptxas does that for a plain kernel. It cannot for a value that has been [saved](super::saves), since
//! it no longer sees what that is made of.

use std::collections::HashMap;

use crate::analysis::pressure::is_free_to_read;
use crate::ir::{Builder, Opcode, Value};
use crate::target::{is_dynamic_lds_size, is_shared_variable};

/// The most instructions with which an invariant is computed again.
const MAX_COST: u32 = 16;

/// From sm_90 on, ptxas would otherwise read a special register at each use of a shared variable.
pub(super) fn hold_shared_variables(kernel: Value) {
    let variables = kernel.module().variables().into_iter();
    for variable in variables.filter(|&it| is_shared_variable(it)) {
        variable.expand_constant_users();
        let mut users = variable.users();
        users.retain(|it| it.is_instruction() && it.function() == kernel);
        if !users.is_empty() {
            let is_short = kernel.module().size_of(variable.ty()) == 4;
            let constraints = if is_short { "=r,0" } else { "=l,0" };
            let held = Builder::before(kernel.gather_static_allocas()).hide(variable, constraints);
            users
                .iter()
                .for_each(|it| it.replace_operand(variable, held));
        }
    }
}

/// An access adds a constant for nothing, and one instruction widens an index, scales it and adds it
/// to an argument. So it is better to hold the index than the address.
pub(super) fn recompute_addresses(kernel: Value) {
    let module = kernel.module();
    let is_cheap = |value: Value| match value.opcode() {
        Some(Opcode::LLVMGetElementPtr) if value.ty().is_pointer() => {
            module.gep_terms(value).is_some_and(|(_, indices)| {
                indices.is_empty() || indices.len() == 1 && is_at_hand(value.operand(0))
            })
        }
        Some(Opcode::LLVMSExt | Opcode::LLVMZExt) => value.ty() == module.int(64),
        _ => value.is_pointer_cast(),
    };
    copy_to_users(kernel, is_cheap);
}

/// For a kernel that would spill: all that follows in a few steps from its arguments and the thread's numbers.
pub(super) fn recompute_invariants(kernel: Value) {
    use Opcode::*;
    let mut costs = HashMap::new();
    for value in kernel.instructions() {
        let is_quick = match value.opcode() {
            Some(LLVMUDiv | LLVMSDiv | LLVMURem | LLVMSRem) => {
                value.operand(1).as_integer().is_some_and(|it| it > 0)
            }
            Some(LLVMGetElementPtr | LLVMICmp) => true,
            _ => value.is_arithmetic(),
        };
        let cost_of = |it: Value| match is_at_hand(it) {
            true => Some(0),
            false => costs.get(&it).copied(),
        };
        let below = is_quick.then(|| {
            value
                .operands()
                .into_iter()
                .map(cost_of)
                .sum::<Option<u32>>()
        });
        if let Some(below @ ..MAX_COST) = below.flatten() {
            costs.insert(value, below + 1);
        }
    }
    copy_to_users(kernel, |it| costs.contains_key(&it));
}

/// Whether it costs nothing, or is one of the few values that are held all through the kernel.
fn is_at_hand(value: Value) -> bool {
    let is_held =
        |it: Value| it.is_inline_assembly() && it.arguments().into_iter().any(is_shared_variable);
    is_free_to_read(value) || is_dynamic_lds_size(value) || is_held(value.without_casts())
}

/// It goes backwards, so that the operands of a copy follow it.
fn copy_to_users(kernel: Value, is_chosen: impl Fn(Value) -> bool) {
    for value in kernel
        .instructions()
        .into_iter()
        .rev()
        .filter(|&it| is_chosen(it))
    {
        let is_elsewhere =
            |user: &Value| user.block() != value.block() && !user.is(Opcode::LLVMPHI);
        for user in value.users().into_iter().filter(is_elsewhere) {
            user.replace_operand(value, Builder::before(user).copy(value));
        }
        if value.users().is_empty() {
            value.erase();
        }
    }
}
