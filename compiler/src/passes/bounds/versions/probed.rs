//! Puts a test before a run, and has the run's accesses judged where that fails.
//!
//! Each group is then judged by one call, since that costs far more code than an access. The calls come
//! where the fewest values are alive: all before the first access, or each before its own.

use std::collections::HashSet;

use hipsan_abi::access::Alignment;

use super::families::Results;
use super::joint::join_tests;
use super::thinning::{thin_out, words_loaded};
use super::{Candidates, Frequency, Group, MAX_SPAN, Version, check_of, elements};
use crate::analysis::access::Access;
use crate::analysis::coverage::{ALREADY_CHECKED, SUSPECTED};
use crate::analysis::linear::Linear;
use crate::analysis::member_note::{self, Note};
use crate::analysis::pointer::Address;
use crate::analysis::probe::Probe;
use crate::analysis::uniformity;
use crate::context::Context;
use crate::ir::{Builder, Opcode, Value};
use crate::passes::bounds::check::as_passed;
use crate::passes::bounds::{cache_answer, guard};
use crate::target::Target;

/// Until its members are made, a group that has been judged holds its address and its verdicts.
const WORDS_OF_GROUP: u64 = 3;

/// A run in a block of its own, with a probe for each group before it.
pub(super) struct Probed {
    version: Version,
    groups: Vec<ProbedGroup>,
    /// The calls of its members' notes, which open the block.
    notes: Vec<Value>,
}

struct ProbedGroup {
    probe: Value,
    /// Another such, inside the run, that only holds the arguments of the verdict. With those of
    /// `probe`, the usual path would compute each address in full, and keep it past the fork.
    twin: Value,
    /// What the root must have, where its alignment decides that of the members.
    root_alignment: Option<Alignment>,
    /// That of the first member, in the module's table.
    number: u32,
    /// What the offsets in that table have in common.
    in_rows: u32,
    members: Vec<Value>,
}

impl ProbedGroup {
    /// The two builders emit the probe and its twin.
    fn new(
        context: &mut Context,
        candidates: &Candidates,
        group: &Group<Linear>,
        [before, inside]: [&Builder; 2],
    ) -> Self {
        let (module, (leader, offset)) = (context.module, group.members[0]);
        let leader = check_of(candidates, leader);
        let Address {
            anchor,
            constant,
            terms,
        } = &leader.address;
        let address = (*anchor, &terms[..], offset.wrapping_sub(*constant));
        let start = group.start(address);
        let in_rows = u32::try_from(as_passed(module, &start, leader.mode).constant)
            .ok()
            .filter(|&it| u64::from(it) < MAX_SPAN)
            .unwrap_or(0);
        let describe = |&(access, offset): &(Access, i64)| {
            let site = context.info.site(access.instruction, access.action);
            let offset = in_rows + offset.abs_diff(group.first) as u32;
            check_of(candidates, access).describe(context, site, offset)
        };
        let described = group.members.iter().map(describe).collect();
        let exact = |builder| group.probe(Probe::Range, builder, address, module.i64(0));
        let strictest = check_of(candidates, group.strictest());
        let whole = elements::probe(
            before,
            &start,
            group.end.abs_diff(group.first),
            strictest.access,
        );
        Self {
            probe: whole.unwrap_or_else(|| exact(before)),
            twin: exact(inside),
            root_alignment: (strictest.is_aligned_from_root())
                .then(|| strictest.alignment(context)),
            number: context.info.accesses(described),
            in_rows,
            members: group.members.iter().map(|it| it.0.instruction).collect(),
        }
    }

    /// Turns the twin into the call that judges the members, and returns that.
    fn judge(&self, frequency: Frequency) -> Value {
        let builder = Builder::before(self.twin.next());
        let numbers = [self.number, self.in_rows].map(|it| builder.module.i32(it));
        let verdicts =
            Probe::Group.emit(&builder, &[&self.twin.arguments()[..], &numbers].concat());
        self.twin.erase();
        // A family's test has taken its place, or a joint one.
        if self.probe.users().is_empty() && frequency == Frequency::Usually {
            self.probe.erase();
        }
        if frequency != Frequency::Seldom {
            // Comparing again would only cost code and registers.
            verdicts.set_metadata(SUSPECTED, &[]);
        }
        verdicts
    }
}

impl Probed {
    pub(super) fn new(
        (accesses, notes, groups): (&[Value], &[Note], &[Group<Linear>]),
        context: &mut Context,
        candidates: &Candidates,
        results: &Results,
        watched: &HashSet<Value>,
    ) -> Option<Self> {
        let &first = accesses.first()?;
        let (unskipped, covered): (Vec<_>, Vec<_>) =
            accesses.iter().partition(|access| watched.contains(access));
        // ptxas spills more if a run is thinned, or if its calls come between its accesses.
        let is_amd = context.target == Target::Amdgcn;
        if is_amd {
            thin_out(first, &covered);
        }
        let before = first.block();
        let calls = Vec::from_iter(notes.iter().map(|note| note.call));
        calls.iter().for_each(|note| note.move_before(first));
        let region = calls.first().unwrap_or(&first).split_block_here();
        let end = covered.last().map_or(first, |last| last.next());
        end.split_block_here();
        let (builder, start) = (Builder::before(before.terminator()), region.first());
        let loaded: u64 = covered.iter().map(|&it| words_loaded(it)).sum();
        let takes_turns = is_amd && loaded <= WORDS_OF_GROUP * groups.len() as u64;
        let probe_group = |group: &Group<Linear>| {
            let leader = group.members[0].0.instruction;
            let waits = takes_turns && leader != first && covered.contains(&leader);
            let inside = Builder::before(if waits { leader } else { start });
            ProbedGroup::new(context, candidates, group, [&builder, &inside])
        };
        let groups: Vec<_> = groups.iter().map(probe_group).collect();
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
            .chain(member_note::all_fit(&builder, notes))
            .reduce(|all, it| builder.and(all, it))?;
        for access in unskipped {
            Value::set_metadata(access, ALREADY_CHECKED, &[]);
        }
        let version = Version {
            before,
            blocks: vec![region],
            is_safe,
            covered,
        };
        Some(Self {
            version,
            groups,
            notes: calls,
        })
    }

    pub(super) fn apply(self, context: &mut Context, frequency: Frequency, forks: &mut Vec<Value>) {
        let Self {
            mut version,
            groups,
            notes,
        } = self;
        let skippable = version.covered.clone();
        for &access in &skippable {
            if loads_pointer(access) {
                keep_as_one_root(access);
            }
        }
        if frequency == Frequency::Usually {
            let twins = groups.iter().map(|group| group.twin);
            version.covered = Vec::from_iter(twins.chain(version.covered).chain(notes.clone()));
            forks.push(version.apply());
            for copied_twin in &version.covered[..groups.len()] {
                copied_twin.erase();
            }
            let copies = version.covered[groups.len()..].iter().copied();
            copies
                .filter(|&it| loads_pointer(it) && uniformity::is_noted(it))
                .for_each(cache_answer::note_tested_load);
            let used = groups.iter().filter(|it| !it.probe.users().is_empty());
            let aligned = used.filter_map(|it| Some((it.probe, it.root_alignment?)));
            join_tests(context, aligned);
            notes.iter().for_each(|it| it.set_metadata(SUSPECTED, &[]));
        }
        let verdicts = Vec::from_iter(groups.iter().map(|group| group.judge(frequency)));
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
            access.set_metadata(ALREADY_CHECKED, &[]);
            if uniformity::is_noted(access) {
                guard::skip_unless(context.target.in_every_lane(&builder, &[allowed]), access);
            } else if guard::cannot_fault(context, access) {
                guard::discard_unless(allowed, access);
            } else {
                guard::mask_unless(allowed, access);
            }
        }
    }
}

fn loads_pointer(access: Value) -> bool {
    access.is(Opcode::LLVMLoad) && access.ty().is_pointer()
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
