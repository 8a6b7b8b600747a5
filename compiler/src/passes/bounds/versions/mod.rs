//! Lets one test stand for many checks.
//!
//! A loop, or a run of neighbouring accesses, is copied. A test before it asks whether all that it
//! could touch is in bounds. If so the copy runs, without those checks and as the optimiser left
//! it. If not the original runs, and checks each access, so reports are the same either way.
//!
//! `loops`, `runs` and `families` find the accesses that can share a test. It is made of
//! [probes](crate::analysis::probe), and `forks` finishes it once those have become comparisons,
//! without the ones that are `implied`. `probed` builds a run's test, which `elements` and `joint` make
//! cheaper, and `thinning` keeps its copy small.

mod conditions;
pub(super) mod counters;
mod elements;
mod families;
pub(super) mod forks;
mod implied;
mod joint;
mod loops;
mod probed;
mod rows;
mod runs;
mod sweep;
mod swept;
mod thinning;

use std::collections::HashMap;

use super::plan::{Check, Mode, Plan};
use crate::analysis::access::Access;
use crate::analysis::coverage::ALREADY_CHECKED;
use crate::analysis::linear::Linear;
use crate::analysis::pointer::Address;
use crate::analysis::probe::Probe;
use crate::analysis::uniformity;
use crate::context::Context;
use crate::ir::{Block, Builder, Opcode, Value, clone_region};
use crate::target::Target;

/// The offsets of a group's members go into the table of accesses, as 32 bits.
const MAX_SPAN: u64 = 1 << 30;

/// A region that is to be copied.
struct Version {
    /// Ends in a branch to the first of `blocks`.
    before: Block,
    blocks: Vec<Block>,
    /// An `i1`: the accesses of `covered` are certain to pass their checks.
    is_safe: Value,
    covered: Vec<Value>,
}

/// How often code runs, and so what its checks may cost.
#[derive(Clone, Copy, PartialEq)]
enum Frequency {
    Usually,
    /// Where a loop's test has failed, as it may for good accesses.
    Seldom,
    /// Where a test has failed that good accesses pass.
    OnError,
}

/// Returns the plan for the checks that are left.
pub(in crate::passes) fn add(
    context: &mut Context,
    function: Value,
    mut plan: Plan,
    beside_free: bool,
) -> Plan {
    if function.has_attribute("optnone") || plan.checks.is_empty() {
        return plan;
    }
    // Splitting the entry block must not make an alloca dynamic.
    function.gather_static_allocas();
    plan.drop_implied(context, function);
    if context.target == Target::Amdgcn {
        uniformity::note(function, plan.checks.iter().map(|check| check.access));
    }
    let (mut seldom_run, mut forks, mut slow_loops) = (HashMap::new(), Vec::new(), Vec::new());
    for (mut version, frequency) in loops::find(context, function, &candidates(context, &plan)) {
        seldom_run.extend(version.blocks.iter().map(|&block| (block, frequency)));
        slow_loops.push(version.blocks[0]);
        forks.push(version.apply());
    }
    if !seldom_run.is_empty() {
        plan = Plan::new(context, function, beside_free);
    }
    let candidates = candidates(context, &plan);
    let results = families::test(context, function, &candidates, &seldom_run, &mut forks);
    runs::share_checks(
        context,
        function,
        &candidates,
        &results,
        &seldom_run,
        &mut forks,
    );
    Plan {
        forks,
        slow_loops,
        ..Plan::new(context, function, beside_free)
    }
}

/// The checks of each instruction for whose accesses a probe can stand.
type Candidates<'a> = HashMap<Value, &'a [Check]>;

fn candidates<'a>(context: &Context, plan: &'a Plan) -> Candidates<'a> {
    let fits = |check: &Check| {
        let Access {
            instruction,
            alignment,
            ..
        } = check.access;
        check.mode != Mode::AtAccess
            && (!instruction.is_call() || instruction.is_memory_intrinsic())
            && check.access.fixed_length().is_some()
            && check.required_alignment(context) == context.target.required_alignment(alignment)
    };
    plan.by_instruction()
        .filter(|checks| checks.iter().all(fits))
        .map(|checks| (checks[0].access.instruction, checks))
        .collect()
}

fn check_of<'a>(candidates: &Candidates<'a>, access: Access) -> &'a Check {
    let checks = candidates[&access.instruction];
    let others = checks
        .iter()
        .take_while(|it| it.access.operand != access.operand);
    &checks[others.count()]
}

/// The access's address multiplied out, and its constant.
fn linear(check: &Check) -> (Linear, i64) {
    let module = check.access.instruction.function().module();
    let bits = module.address_type(check.access.pointer()).bits();
    Linear::of(module, &check.address, bits)
}

/// A call may change bounds, and a barrier stays one place for all to meet at. Shuffles and matrix
/// instructions need all lanes at one place, which only AMD's forks promise.
fn can_copy(target: Target, instruction: Value) -> bool {
    const NEVER: [&str; 4] = [
        "llvm.lifetime.",
        "llvm.stack",
        "llvm.trap",
        "llvm.ubsantrap",
    ];
    if !instruction.is_call() {
        return !instruction.is(Opcode::LLVMAlloca);
    }
    // Clang takes all assembly for convergent, though CUDA's headers do their arithmetic in it.
    if let Some(text) = instruction
        .pure_assembly()
        .filter(|_| target == Target::Nvptx)
    {
        const WITH_OTHER_LANES: [&str; 3] = [".sync", "activemask", "bar"];
        return !WITH_OTHER_LANES.iter().any(|it| text.contains(it));
    }
    let can_part = |callee: Value| {
        !callee.has_attribute("convergent") || target == Target::Amdgcn && callee.is_pure()
    };
    instruction
        .callee()
        .is_some_and(|callee| callee.is_intrinsic() && can_part(callee))
        && !NEVER.iter().any(|name| instruction.calls(name))
}

/// What the members of a group have in common.
trait GroupKey: PartialEq {
    const MAX_MEMBERS: usize;
    const MAY_MIX_ALIGNMENTS: bool;
}

/// Accesses that differ only by constants, and so by the bytes from `first` up to `end`.
struct Group<Key> {
    key: Key,
    /// Each with its constant. They have one address space, and all are aligned if `first` suits the strictest.
    members: Vec<(Access, i64)>,
    first: i64,
    end: i64,
}

/// An anchor and scaled terms, and the offset in a group that they give the address of.
type Placed<'a> = (Value, &'a [(Value, i64)], i64);

/// Adds an access at `offset` to a group of its key, or starts one.
fn join<Key: GroupKey>(groups: &mut Vec<Group<Key>>, key: Key, access: Access, offset: i64) {
    let end = end_of(access, offset);
    let fits = |group: &&mut Group<Key>| group.admits(&key, access, offset);
    match groups.iter_mut().find(fits) {
        Some(group) => {
            (group.first, group.end) = (group.first.min(offset), group.end.max(end));
            group.members.push((access, offset));
        }
        None => groups.push(Group {
            key,
            members: vec![(access, offset)],
            first: offset,
            end,
        }),
    }
}

fn end_of(access: Access, offset: i64) -> i64 {
    offset.saturating_add(access.fixed_length().unwrap_or(0) as i64)
}

impl<Key: GroupKey> Group<Key> {
    fn admits(&self, key: &Key, access: Access, offset: i64) -> bool {
        let (model, end) = (self.members[0].0, end_of(access, offset));
        let first = self.first.min(offset);
        let stays_aligned =
            |&(it, at): &(Access, i64)| at.abs_diff(first).is_multiple_of(it.alignment);
        self.key == *key
            && self.members.len() < Key::MAX_MEMBERS
            && model.pointer().ty() == access.pointer().ty()
            && (Key::MAY_MIX_ALIGNMENTS || model.alignment == access.alignment)
            && stays_aligned(&(access, offset))
            && (first == self.first || self.members.iter().all(stays_aligned))
            && self.end.max(end).abs_diff(first) < MAX_SPAN
    }

    /// The first member with the greatest alignment.
    fn strictest(&self) -> Access {
        let stricter = |a: Access, b: Access| if b.alignment > a.alignment { b } else { a };
        (self.members.iter().map(|it| it.0)).fold(self.members[0].0, stricter)
    }

    /// Emits a probe of the group's bytes and `extra` more.
    fn probe(&self, kind: Probe, builder: &Builder, address: Placed, extra: Value) -> Value {
        let (module, model) = (builder.module, self.strictest());
        let pointer = self.start(address).emit(builder, model.pointer().ty());
        let length = builder.add(extra, module.i64(self.end.abs_diff(self.first)));
        kind.emit(builder, &[pointer, length, module.i64(model.alignment)])
    }

    fn start(&self, (anchor, terms, origin): Placed) -> Address {
        Address {
            anchor,
            constant: self.first.wrapping_sub(origin),
            terms: terms.to_vec(),
        }
    }
}

impl Version {
    /// Returns the branch that chooses between the copy and the original. `covered` then has the copies.
    fn apply(&mut self) -> Value {
        let copy = clone_region(&self.blocks, &mut self.covered);
        self.covered
            .iter()
            .for_each(|access| access.set_metadata(ALREADY_CHECKED, &[]));
        let builder = Builder::replacing_terminator(self.before);
        builder.branch_likely(self.is_safe, copy, self.blocks[0]);
        self.before.terminator()
    }
}
