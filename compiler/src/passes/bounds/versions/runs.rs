//! Shares checks within runs: accesses of one block whose addresses can all be computed before the
//! first.
//!
//! Where the test fails, each group of the run is judged by one call before the first access. Few
//! values are alive there, and each call costs far more code than an access.

use std::collections::{HashMap, HashSet};

use super::{Group, GroupKey, Version, can_copy, join};
use crate::analysis::access::Access;
use crate::analysis::coverage::{ALREADY_CHECKED, SUSPECTED};
use crate::analysis::pointer::Address;
use crate::analysis::probe::Probe;
use crate::analysis::uniformity;
use crate::context::Context;
use crate::ir::{Block, Builder, Opcode, Value};
use crate::passes::bounds::check::has_many_sites;
use crate::passes::bounds::guard;
use crate::passes::bounds::plan::Check;

/// Each probe keeps its index in a register until the access that uses it.
const MAX_PROBES: usize = 8;
const MAX_HOISTING_DEPTH: u32 = 8;

struct Run {
    accesses: Vec<Value>,
    /// The instructions from the first access on.
    inside: HashSet<Value>,
    /// By their addresses without the constant.
    groups: Vec<Group<Address>>,
}

impl GroupKey for Address {
    /// The verdicts on a group are the bits of an `i32`.
    const MAX_MEMBERS: usize = 32;
}

/// A run in a block of its own, with a probe for each group before it.
struct Probed {
    version: Version,
    groups: Vec<ProbedGroup>,
}

struct ProbedGroup {
    probe: Value,
    /// That of the first member, in the module's table.
    number: u32,
    members: Vec<Value>,
}

/// The runs in `seldom_run` are not worth a copy.
pub(super) fn share_checks(
    context: &mut Context,
    function: Value,
    candidates: &HashMap<Value, &Check>,
    seldom_run: &HashSet<Block>,
    forks: &mut Vec<Value>,
) {
    // Changing a run changes the operands of what follows it, so all probes are emitted first.
    let mut all = Vec::new();
    for block in function.blocks() {
        for run in find(block, candidates) {
            let probed = run.probe(context, candidates);
            all.extend(probed.map(|probed| (probed, !seldom_run.contains(&block))));
        }
    }
    for (probed, is_worth_a_copy) in all {
        probed.apply(context, is_worth_a_copy, forks);
    }
}

fn find(block: Block, candidates: &HashMap<Value, &Check>) -> Vec<Run> {
    let mut runs = Vec::<Run>::new();
    let mut is_open = false;
    for instruction in block.instructions() {
        is_open &= can_copy(instruction);
        if let Some(check) = candidates.get(&instruction)
            && !has_many_sites(check.access)
            && !(is_open && runs.last_mut().is_some_and(|run| run.extend(check)))
        {
            let mut run = Run {
                accesses: Vec::new(),
                inside: HashSet::new(),
                groups: Vec::new(),
            };
            is_open = run.extend(check);
            runs.push(run);
        }
        if let Some(run) = runs.last_mut().filter(|_| is_open) {
            run.inside.insert(instruction);
        }
    }
    runs
}

impl Run {
    /// Adds the access if it can, and moves what its address needs before the run.
    fn extend(&mut self, check: &Check) -> bool {
        let address = &check.address;
        let key = Address {
            constant: 0,
            ..address.clone()
        };
        let inputs = || {
            address
                .terms
                .iter()
                .map(|term| term.0)
                .chain([address.anchor])
        };
        let has_room =
            self.groups.len() < MAX_PROBES || self.groups.iter().any(|group| group.key == key);
        if !has_room || !inputs().all(|input| self.can_hoist(input, MAX_HOISTING_DEPTH)) {
            return false;
        }
        inputs().for_each(|input| self.hoist(input));
        join(&mut self.groups, key, check.access, address.constant);
        self.accesses.push(check.access.instruction);
        true
    }

    fn can_hoist(&self, value: Value, depth: u32) -> bool {
        use Opcode::*;
        if !self.inside.contains(&value) {
            return true;
        }
        let is_harmless = matches!(
            value.opcode(),
            Some(
                LLVMAdd
                    | LLVMSub
                    | LLVMMul
                    | LLVMShl
                    | LLVMLShr
                    | LLVMAShr
                    | LLVMAnd
                    | LLVMOr
                    | LLVMXor
            ) | Some(LLVMSExt | LLVMZExt | LLVMTrunc | LLVMICmp | LLVMSelect | LLVMGetElementPtr)
        ) || ["llvm.smin.", "llvm.smax.", "llvm.umin.", "llvm.umax."]
            .iter()
            .any(|name| value.calls(name));
        is_harmless
            && depth > 0
            && value
                .operands()
                .into_iter()
                .all(|operand| self.can_hoist(operand, depth - 1))
    }

    fn hoist(&mut self, value: Value) {
        if self.inside.remove(&value) {
            value
                .operands()
                .into_iter()
                .for_each(|operand| self.hoist(operand));
            value.move_before(self.accesses[0]);
        }
    }

    fn probe(self, context: &mut Context, candidates: &HashMap<Value, &Check>) -> Option<Probed> {
        let (&first, &last) = self.accesses.first().zip(self.accesses.last())?;
        let builder = Builder::before(first);
        let probe_group = |group: &Group<Address>| {
            let describe = |&(access, offset): &(Access, i64)| {
                let site = context.info.site(access.instruction, access.action);
                let offset = offset.abs_diff(group.first) as u32;
                candidates[&access.instruction].describe(context, site, offset)
            };
            let described = group.members.iter().map(describe).collect();
            let members: Vec<_> = group
                .members
                .iter()
                .map(|member| member.0.instruction)
                .collect();
            let address = (group.key.anchor, &group.key.terms[..]);
            ProbedGroup {
                probe: group.probe(Probe::Range, &builder, address, builder.module.i64(0)),
                number: context.info.accesses(described),
                members,
            }
        };
        let groups: Vec<_> = self.groups.iter().map(probe_group).collect();
        let probes = groups.iter().map(|group| group.probe);
        let is_safe = probes.reduce(|all, probe| builder.and(all, probe))?;
        let before = first.block();
        let region = first.split_block_here();
        last.next().split_block_here();
        let version = Version {
            before,
            blocks: vec![region],
            is_safe,
            covered: self.accesses,
        };
        Some(Probed { version, groups })
    }
}

impl Probed {
    fn apply(self, context: &Context, with_copy: bool, forks: &mut Vec<Value>) {
        let Self { version, groups } = self;
        let region = version.blocks[0];
        for &access in &version.covered {
            if access.is(Opcode::LLVMLoad) && access.ty().is_pointer() {
                keep_as_one_root(access);
            }
        }
        if with_copy {
            forks.push(version.apply());
        }
        let builder = Builder::before(region.first());
        let judge = |group: &ProbedGroup| {
            let number = builder.module.i32(group.number);
            let arguments = [group.probe.arguments(), vec![number]].concat();
            let verdicts = Probe::Group.emit(&builder, &arguments);
            if with_copy {
                // Comparing again would only cost code and registers.
                verdicts.set_metadata(SUSPECTED, &[]);
            }
            verdicts
        };
        let verdicts: Vec<_> = groups.iter().map(judge).collect();
        for (group, verdicts) in groups.iter().zip(verdicts) {
            for (bit, &access) in group.members.iter().rev().enumerate() {
                let builder = Builder::before(access);
                let bit = verdicts.ty().constant(1 << bit);
                let mut allowed = builder.is_not_zero(builder.and(verdicts, bit));
                if uniformity::is_noted(access) {
                    allowed = context.target.in_every_lane(&builder, &[allowed]);
                }
                access.set_metadata(ALREADY_CHECKED, &[]);
                guard::skip_unless(allowed, access);
            }
        }
    }
}

/// After the run, a loaded pointer is a phi of the copy's, the original's and a stand-in. Hiding
/// that has it looked up once, where they meet.
fn keep_as_one_root(load: Value) {
    let region = load.block();
    let root = Builder::before(region.successors()[0].first()).freeze(load);
    if uniformity::is_noted(load) {
        uniformity::note_one(root);
    }
    for user in load.users() {
        if user != root && user.block() != region {
            user.replace_operand(load, root);
        }
    }
}
