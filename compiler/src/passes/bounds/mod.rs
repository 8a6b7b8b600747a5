//! The checks of the `bounds`, `lds` and `stack` passes. Bounds follow the pointer.
//!
//! `plan` traces each access to its roots and decides how it is checked. `tracker` emits the bounds
//! of each root, once, and carries them through phis and selects. `check` compares an access with
//! them, and `guard` keeps a bad access from happening. `versions` spares hot code most of that.

mod check;
mod guard;
mod lookup;
mod plan;
mod tracker;
pub(super) mod versions;

pub(super) use plan::Plan;

use crate::analysis::access::PROBE;
use crate::context::Context;
use crate::ir::Value;
use tracker::Tracker;

/// `body` is the first instruction after the function's frame record is complete, if it has one.
pub(super) fn insert_checks(context: &mut Context, plan: &Plan, frame: Value, body: Option<Value>) {
    let Some(function) = plan.instructions().next().map(Value::function) else {
        return;
    };
    function.forget_effects();
    let body = body.unwrap_or_else(|| function.gather_static_allocas());
    let mut tracker = Tracker::new(context, frame, body);
    // A guard replaces the result of its access, which may be another check's root or index. So
    // all checks are emitted before the first guard.
    let per_instruction = plan
        .checks
        .chunk_by(|a, b| a.access.instruction == b.access.instruction);
    let guards: Vec<_> = per_instruction
        .map(|checks| check::emit(&mut tracker, checks))
        .collect();
    guards.into_iter().for_each(guard::Guard::apply);
}

/// Answers the probes that needed no check.
pub(super) fn remove_probes(context: &Context) {
    let module = context.module;
    for probe in module
        .functions()
        .into_iter()
        .filter(|function| function.name().starts_with(PROBE))
    {
        for call in probe.call_sites() {
            call.replace_with(module.int(1).constant(1));
        }
        probe.erase_function();
    }
}
