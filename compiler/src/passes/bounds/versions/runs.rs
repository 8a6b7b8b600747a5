//! Shares checks within runs: accesses of one block whose addresses can all be computed before the
//! first.
//!
//! Where the test fails, each group of the run is judged by one call before the first access. Few
//! values are alive there, and each call costs far more code than an access.
//!
//! Unrolled kernels read LDS hundreds of times. To copy those reads, and all that is computed between
//! them, would double the kernel. On AMD GPUs such a read cannot fault, so beyond a budget they are
//! only *watched*: tested, judged and reported like any other, but never skipped.

use std::collections::{HashMap, HashSet};

use super::families::Results;
use super::{Candidates, Frequency, Group, GroupKey, MAX_SPAN, Version, can_copy, check_of, join};
use crate::analysis::access::Access;
use crate::analysis::coverage::{ALREADY_CHECKED, SUSPECTED};
use crate::analysis::linear::Linear;
use crate::analysis::pointer::Address;
use crate::analysis::probe::Probe;
use crate::analysis::uniformity;
use crate::context::Context;
use crate::ir::{Block, Builder, Opcode, Value};
use crate::passes::bounds::check::{as_passed, has_many_sites};
use crate::passes::bounds::guard;
use crate::passes::bounds::plan::Check;
use crate::target::Target;

/// Each probe keeps its index in a register until the access that uses it.
const MAX_PROBES: usize = 8;
const MAX_HOISTING_DEPTH: u32 = 8;
/// What lies between two accesses is copied with them. Beyond this many instructions, a test of its
/// own costs the second little.
const MAX_GAP: usize = 32;
const MANY_ACCESSES: usize = 6;
/// A function with more reads of LDS than this has them watched.
const MAX_SKIPPABLE_READS: usize = 64;

#[derive(Default)]
struct Run {
    accesses: Vec<Value>,
    /// The instructions from the first access on.
    inside: HashSet<Value>,
    /// How many of them follow the last access that can be skipped.
    gap: usize,
    groups: Vec<Group<Linear>>,
}

impl GroupKey for Linear {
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
    /// What the offsets in that table have in common.
    in_rows: u32,
    members: Vec<Value>,
}

/// The runs in `seldom_run` are not worth a copy.
pub(super) fn share_checks(
    context: &mut Context,
    function: Value,
    candidates: &Candidates,
    results: &Results,
    seldom_run: &HashMap<Block, Frequency>,
    forks: &mut Vec<Value>,
) {
    let watched = reads_to_watch(context, candidates);
    let tests = results.values().copied().collect();
    // Changing a run changes the operands of what follows it, so all probes are emitted first.
    let mut all = Vec::new();
    for block in function.blocks() {
        for run in find(context.target, block, candidates, &tests, &watched) {
            let probed = run.probe(context, candidates, results, &watched);
            let frequency = seldom_run.get(&block).unwrap_or(&Frequency::Usually);
            all.extend(probed.map(|probed| (probed, *frequency)));
        }
    }
    for (probed, frequency) in all {
        probed.apply(context, frequency, forks);
    }
}

fn reads_to_watch(context: &Context, candidates: &Candidates) -> HashSet<Value> {
    let is_harmless = |&load: &Value| guard::cannot_fault(context, load);
    let reads: HashSet<_> = candidates.keys().copied().filter(is_harmless).collect();
    match reads.len() > MAX_SKIPPABLE_READS {
        true => reads,
        false => HashSet::new(),
    }
}

fn find(
    target: Target,
    block: Block,
    candidates: &Candidates,
    tests: &HashSet<Value>,
    watched: &HashSet<Value>,
) -> Vec<Run> {
    let mut runs = Vec::<Run>::new();
    let mut is_open = false;
    for instruction in block.instructions() {
        // A family's test is not to be copied.
        is_open &= can_copy(target, instruction) && !tests.contains(&instruction);
        let is_watched = watched.contains(&instruction);
        if let Some(&checks) = candidates.get(&instruction)
            && !checks.iter().any(|check| has_many_sites(check.access))
            && !(is_open
                && runs
                    .last_mut()
                    .is_some_and(|run| run.extend(checks, is_watched)))
        {
            let mut run = Run::default();
            is_open = run.extend(checks, is_watched);
            runs.push(run);
        }
        if let Some(run) = runs.last_mut().filter(|_| is_open) {
            run.inside.insert(instruction);
            run.gap += 1;
        }
    }
    runs
}

/// What a probe at the access's address is computed from.
fn inputs(check: &Check) -> impl Iterator<Item = Value> {
    let terms = check.address.terms.iter().map(|term| term.0);
    terms.chain([check.address.anchor])
}

fn linear(check: &Check) -> (Linear, i64) {
    let module = check.access.instruction.function().module();
    Linear::of(
        module,
        &check.address,
        module.address_type(check.access.pointer()).bits(),
    )
}

impl Run {
    /// Adds an instruction's accesses if it can, and moves what their probes need before the run.
    fn extend(&mut self, checks: &[Check], is_watched: bool) -> bool {
        let placed: Vec<_> = checks.iter().map(|check| (check, linear(check))).collect();
        let leaders: Vec<_> = placed
            .iter()
            .filter(|(check, (key, offset))| {
                !self
                    .groups
                    .iter()
                    .any(|group| group.admits(key, check.access, *offset))
            })
            .collect();
        let needed: Vec<_> = leaders
            .iter()
            .flat_map(|(check, _)| inputs(check))
            .collect();
        let is_possible = (is_watched || self.gap <= MAX_GAP)
            && self.groups.len() + leaders.len() <= MAX_PROBES
            && needed
                .iter()
                .all(|&input| self.can_hoist(input, MAX_HOISTING_DEPTH));
        // Two accesses could count on one group's last place.
        let is_rival = matches!(&placed[..], [(_, a), (_, b)] if a.0 == b.0 && leaders.len() < 2);
        if !is_possible || is_rival {
            return false;
        }
        needed.into_iter().for_each(|input| self.hoist(input));
        for (check, (key, offset)) in placed {
            join(&mut self.groups, key, check.access, offset);
        }
        self.accesses.push(checks[0].access.instruction);
        if !is_watched {
            self.gap = 0;
        }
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

    fn probe(
        self,
        context: &mut Context,
        candidates: &Candidates,
        results: &Results,
        watched: &HashSet<Value>,
    ) -> Option<Probed> {
        let &first = self.accesses.first()?;
        let builder = Builder::before(first);
        let probe_group = |group: &Group<Linear>| {
            let (leader, offset) = group.members[0];
            let leader = check_of(candidates, leader);
            let Address {
                anchor,
                constant,
                terms,
            } = &leader.address;
            let address = (*anchor, &terms[..], offset.wrapping_sub(*constant));
            let constant = as_passed(context.module, &group.start(address), leader.mode).constant;
            let in_rows = u32::try_from(constant)
                .ok()
                .filter(|&it| u64::from(it) < MAX_SPAN)
                .unwrap_or(0);
            let describe = |&(access, offset): &(Access, i64)| {
                let site = context.info.site(access.instruction, access.action);
                let offset = in_rows + offset.abs_diff(group.first) as u32;
                check_of(candidates, access).describe(context, site, offset)
            };
            let described = group.members.iter().map(describe).collect();
            let members = group.members.iter().map(|member| member.0.instruction);
            ProbedGroup {
                probe: group.probe(Probe::Range, &builder, address, builder.module.i64(0)),
                number: context.info.accesses(described),
                in_rows,
                members: members.collect(),
            }
        };
        let groups: Vec<_> = self.groups.iter().map(probe_group).collect();
        let test = |group: &ProbedGroup| {
            let result = |member| results.get(member);
            let is_shared = |it: &_| {
                group
                    .members
                    .iter()
                    .all(|member| result(member) == Some(*it))
            };
            let shared = result(&group.members[0]).filter(is_shared);
            shared.copied().unwrap_or(group.probe)
        };
        let is_safe = groups
            .iter()
            .map(test)
            .reduce(|all, it| builder.and(all, it))?;
        let (unskipped, covered): (Vec<_>, Vec<_>) = self
            .accesses
            .iter()
            .partition(|access| watched.contains(access));
        for access in unskipped {
            Value::set_metadata(access, ALREADY_CHECKED, &[]);
        }
        let before = first.block();
        let region = first.split_block_here();
        covered
            .last()
            .map_or(first, |last| last.next())
            .split_block_here();
        let version = Version {
            before,
            blocks: vec![region],
            is_safe,
            covered,
        };
        Some(Probed { version, groups })
    }
}

impl Probed {
    fn apply(self, context: &Context, frequency: Frequency, forks: &mut Vec<Value>) {
        let Self { version, groups } = self;
        let (region, skippable) = (version.blocks[0], version.covered.clone());
        for &access in &skippable {
            if access.is(Opcode::LLVMLoad) && access.ty().is_pointer() {
                keep_as_one_root(access);
            }
        }
        if frequency == Frequency::Usually {
            forks.push(version.apply());
        }
        let builder = Builder::before(region.first());
        let judge = |group: &ProbedGroup| {
            let numbers = [group.number, group.in_rows].map(|it| builder.module.i32(it));
            let arguments = [&group.probe.arguments()[..], &numbers].concat();
            // A family's test has taken its place.
            if group.probe.users().is_empty() && frequency == Frequency::Usually {
                group.probe.erase();
            }
            let verdicts = Probe::Group.emit(&builder, &arguments);
            if frequency != Frequency::Seldom {
                // Comparing again would only cost code and registers.
                verdicts.set_metadata(SUSPECTED, &[]);
            }
            verdicts
        };
        let verdicts: Vec<_> = groups.iter().map(judge).collect();
        let are_many = skippable.len() >= MANY_ACCESSES;
        for access in skippable {
            let builder = Builder::before(access);
            let mut allowed = builder.module.int(1).constant(1);
            for (group, &verdicts) in groups.iter().zip(&verdicts) {
                for (bit, _) in group
                    .members
                    .iter()
                    .rev()
                    .enumerate()
                    .filter(|it| *it.1 == access)
                {
                    let verdict = match group.members.len() {
                        1 => verdicts,
                        _ => builder.and(verdicts, verdicts.ty().constant(1 << bit)),
                    };
                    allowed = builder.and(builder.is_not_zero(verdict), allowed);
                }
            }
            if uniformity::is_noted(access) {
                allowed = context.target.in_every_lane(&builder, &[allowed]);
            }
            access.set_metadata(ALREADY_CHECKED, &[]);
            guard::disarm_unless(context, allowed, access, are_many);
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
