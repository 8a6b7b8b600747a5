//! Lets one test stand for many checks.
//!
//! A loop, or a run of neighbouring accesses, is copied. A test before it asks whether all that it
//! could touch is in bounds. If so the copy runs, without those checks and as the optimiser left
//! it. If not the original runs, and checks each access, so reports are the same either way.
//!
//! The test is made of probes: calls that stand for an access which is compared but never made.

mod loops;
mod runs;

use std::collections::{HashMap, HashSet};

use super::plan::{Check, Mode, Plan};
use crate::analysis::access::{Access, PROBE};
use crate::analysis::coverage::{ALREADY_CHECKED, SUSPECTED};
use crate::context::Context;
use crate::ir::{Block, Builder, Opcode, Value, clone_region};

/// A region that is to be copied.
struct Version {
    /// Ends in a branch to the first of `blocks`.
    before: Block,
    blocks: Vec<Block>,
    /// An `i1`: the accesses of `covered` are certain to pass their checks.
    is_safe: Value,
    covered: Vec<Value>,
}

pub(in crate::passes) fn add(context: &Context, function: Value, beside_free: bool) {
    if function.has_attribute("optnone") {
        return;
    }
    let plan = Plan::new(context, function, beside_free);
    if plan.checks.is_empty() {
        return;
    }
    // Splitting the entry block must not make an alloca dynamic.
    function.gather_static_allocas();
    let mut seldom_run = HashSet::new();
    for version in loops::find(function, &candidates(context, &plan)) {
        seldom_run.extend(version.blocks.iter().copied());
        version.apply(context);
    }
    let plan = Plan::new(context, function, beside_free);
    let candidates = candidates(context, &plan);
    let blocks = function
        .blocks()
        .into_iter()
        .filter(|block| !seldom_run.contains(block));
    let versions: Vec<_> = blocks
        .flat_map(|block| runs::find(block, &candidates))
        .collect();
    for version in versions {
        // A run's test is exact, so comparing again would only cost code and registers.
        version
            .covered
            .iter()
            .for_each(|access| access.set_metadata(SUSPECTED, &[]));
        version.apply(context);
    }
}

/// The accesses that a probe can stand for, by instruction.
fn candidates<'a>(context: &Context, plan: &'a Plan) -> HashMap<Value, &'a Check> {
    let as_plain = |check: &Check| context.target.required_alignment(check.access.alignment);
    let fits = |check: &&Check| {
        check.mode != Mode::AtAccess
            && !check.access.instruction.is_call()
            && check.required_alignment(context) == as_plain(check)
    };
    plan.checks
        .iter()
        .filter(fits)
        .map(|check| (check.access.instruction, check))
        .collect()
}

/// A barrier or a shuffle must be reached by all lanes at one place, and a call may change bounds.
fn can_copy(instruction: Value) -> bool {
    const NEVER: [&str; 4] = [
        "llvm.lifetime.",
        "llvm.stack",
        "llvm.trap",
        "llvm.ubsantrap",
    ];
    if !instruction.is_call() {
        return !instruction.is(Opcode::LLVMAlloca);
    }
    instruction
        .callee()
        .is_some_and(|callee| callee.is_intrinsic() && !callee.has_attribute("convergent"))
        && !NEVER.iter().any(|name| instruction.calls(name))
}

/// Accesses that differ only by constants, and so by the bytes from `first` up to `end`.
struct Group<Key> {
    key: Key,
    /// One of them.
    access: Access,
    first: i64,
    end: i64,
}

/// Adds an access at `offset` to the group of its key, whose alignment it must share.
fn join<Key: PartialEq>(groups: &mut Vec<Group<Key>>, key: Key, access: Access, offset: i64) {
    let end = offset.saturating_add(access.fixed_length().unwrap_or(0) as i64);
    let fits = |group: &&mut Group<Key>| {
        group.key == key
            && group.access.pointer().ty() == access.pointer().ty()
            && group.access.alignment == access.alignment
            && offset
                .abs_diff(group.first)
                .is_multiple_of(access.alignment)
            && offset.abs_diff(group.first) < 1 << 30
    };
    match groups.iter_mut().find(fits) {
        Some(group) => (group.first, group.end) = (group.first.min(offset), group.end.max(end)),
        None => groups.push(Group {
            key,
            access,
            first: offset,
            end,
        }),
    }
}

impl<Key> Group<Key> {
    /// Emits a probe of the group's bytes and `extra` more, at `anchor` plus the scaled `terms`.
    fn probe(
        &self,
        builder: &Builder,
        anchor: Value,
        terms: &[(Value, i64)],
        extra: Value,
    ) -> Value {
        let module = builder.module;
        let anchor = builder.cast(anchor, self.access.pointer().ty());
        let step =
            |pointer, &(index, scale): &(Value, i64)| builder.scaled_offset(pointer, index, scale);
        let first = module.address_type(anchor).constant(self.first as u64);
        let pointer = builder.offset(terms.iter().fold(anchor, step), first);
        let length = builder.add(extra, module.i64(self.end.abs_diff(self.first)));
        let name = format!("{PROBE}{}", pointer.address_space().unwrap_or(0));
        builder.call_named(
            &name,
            module.int(1),
            &[pointer, length, module.i64(self.access.alignment)],
        )
    }
}

impl Version {
    fn apply(mut self, context: &Context) {
        let copy = clone_region(&self.blocks, &mut self.covered);
        self.covered
            .iter()
            .for_each(|access| access.set_metadata(ALREADY_CHECKED, &[]));
        let builder = Builder::replacing_terminator(self.before);
        // It may be computed from values that the region itself would not have used.
        let is_safe = builder.freeze(self.is_safe);
        builder.branch_likely(
            context.target.in_every_lane(&builder, is_safe),
            copy,
            self.blocks[0],
        );
    }
}
