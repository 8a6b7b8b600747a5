//! The checks of the `bounds`, `lds` and `stack` passes. Bounds follow the pointer.
//!
//! `plan` traces each access to its roots and decides how it is checked. `tracker` emits the bounds
//! of each root, once, and carries them through phis and selects. `check` joins the comparison of an
//! access with them (`compare`) to the call that judges a failure (`verdict`), and `guard` keeps a bad
//! access from happening. `versions` spares hot code most of that.

mod cache_answer;
mod call;
mod check;
mod compare;
pub(super) mod directory;
pub(super) mod guard;
mod lookup;
mod plan;
mod questions;
mod spans;
mod tracker;
mod used_once;
pub(super) mod verdict;
pub(super) mod versions;

pub(super) use self::call::{Frame, call_check};
pub(super) use plan::Plan;

use crate::context::Context;
use crate::ir::Value;
use crate::passes::passed_roots::PassedRoots;
use crate::target::Target;
use tracker::Tracker;

/// `body` is the first instruction after the function's frame record is complete, if it has one.
pub(super) fn insert_checks(
    context: &mut Context,
    plan: &Plan,
    roots: &PassedRoots,
    frame: Frame,
    body: Option<Value>,
) {
    if let Some(function) = plan.instructions().next().map(Value::function) {
        emit_checks(context, function, plan, roots, frame, body);
    }
}

/// Call it once all checks are in. `others` are more branches that all lanes should take together.
pub(super) fn finish_forks(target: Target, plan: &Plan, others: &[Value]) {
    versions::forks::finish(target, &[&plan.forks, others].concat());
    if target == Target::Amdgcn {
        versions::counters::hide_in_long_loops(&plan.forks);
        plan.slow_loops
            .iter()
            .copied()
            .for_each(versions::counters::hide_in_slow_loop);
    }
}

fn emit_checks(
    context: &mut Context,
    function: Value,
    plan: &Plan,
    roots: &PassedRoots,
    frame: Frame,
    body: Option<Value>,
) {
    function.forget_effects();
    let body = body.unwrap_or_else(|| function.gather_static_allocas());
    let used_once = used_once::roots(function, plan);
    let mut tracker = Tracker::new(context, roots, used_once, frame, body);
    // A guard replaces the result of its access, which may be another check's root or index. So
    // all checks are emitted before the first guard.
    let guards: Vec<_> = plan
        .by_instruction()
        .map(|checks| check::emit(&mut tracker, checks))
        .collect();
    guards.into_iter().for_each(guard::Guard::apply);
}
