//! Shares checks within runs: accesses of one block whose addresses can all be computed before the
//! first.
//!
//! Unrolled kernels read LDS hundreds of times. To copy those reads, and all that is computed between
//! them, would double the kernel. On AMD GPUs such a read cannot fault, so beyond a budget they are
//! only *watched*: tested, judged and reported like any other, but never skipped.

use std::collections::{HashMap, HashSet};

use super::families::Results;
use super::probed::Probed;
use super::thinning::words_loaded;
use super::{Candidates, Frequency, Group, GroupKey, can_copy, join, linear};
use crate::analysis::linear::Linear;
use crate::analysis::member_note::Note;
use crate::context::Context;
use crate::ir::{Block, Opcode, Value};
use crate::passes::bounds::check::has_many_sites;
use crate::passes::bounds::guard;
use crate::passes::bounds::plan::Check;
use crate::target::Target;

/// Each probe keeps its index in a register until the access that uses it.
const MAX_PROBES: usize = 8;
/// What a thinned run loads is held until it ends.
const MAX_LOADED_WORDS: u64 = 24;
const MAX_HOISTING_DEPTH: u32 = 8;
/// What lies between two accesses may be copied with them. Beyond this many instructions, a test of its
/// own costs the second little.
const MAX_GAP: usize = 32;
/// A function with more reads of LDS than this has them watched.
const MAX_SKIPPABLE_READS: usize = 64;

#[derive(Default)]
struct Run {
    accesses: Vec<Value>,
    /// The notes of members among and just before them, which share their fork.
    notes: Vec<Note>,
    /// The instructions from the first access on.
    inside: HashSet<Value>,
    /// How many of them follow the last access that can be skipped.
    gap: usize,
    /// The words that those give, if they are loads.
    loaded: u64,
    groups: Vec<Group<Linear>>,
}

impl GroupKey for Linear {
    /// The verdicts on a group are the bits of an `i32`.
    const MAX_MEMBERS: usize = 32;
    const MAY_MIX_ALIGNMENTS: bool = true;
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
            let probed = Probed::new(
                (&run.accesses, &run.notes, &run.groups),
                context,
                candidates,
                results,
                &watched,
            );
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
    let (mut is_open, mut notes) = (false, Vec::new());
    for instruction in block.instructions() {
        // A family's test is not to be copied.
        if !can_copy(target, instruction) || tests.contains(&instruction) {
            is_open = false;
            notes.clear();
        }
        notes.extend(Note::read(instruction));
        let is_watched = watched.contains(&instruction);
        if let Some(&checks) = candidates.get(&instruction)
            && !checks.iter().any(|check| has_many_sites(check.access))
        {
            let is_held = target == Target::Amdgcn && !is_watched;
            let loaded = if is_held {
                words_loaded(instruction)
            } else {
                0
            };
            let last = runs.last_mut().filter(|_| is_open);
            if !last.is_some_and(|run| run.extend(checks, is_watched, loaded)) {
                let mut run = Run::default();
                is_open = run.extend(checks, is_watched, loaded);
                runs.push(run);
            }
            if let Some(run) = runs.last_mut().filter(|_| is_open) {
                notes.drain(..).for_each(|note| run.adopt(note));
            }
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

impl Run {
    /// Adds an instruction's accesses if it can, and moves what their probes need before the run.
    fn extend(&mut self, checks: &[Check], is_watched: bool, loaded: u64) -> bool {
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
            && (loaded == 0 || self.loaded == 0 || self.loaded + loaded <= MAX_LOADED_WORDS)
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
        self.loaded += loaded;
        if !is_watched {
            self.gap = 0;
        }
        true
    }

    fn adopt(&mut self, note: Note) {
        let inputs = note.call.arguments();
        if inputs
            .iter()
            .all(|&it| self.can_hoist(it, MAX_HOISTING_DEPTH))
        {
            inputs.into_iter().for_each(|input| self.hoist(input));
            self.notes.push(note);
        }
    }

    fn can_hoist(&self, value: Value, depth: u32) -> bool {
        use Opcode::*;
        if !self.inside.contains(&value) {
            return true;
        }
        let is_division = matches!(
            value.opcode(),
            Some(LLVMUDiv | LLVMURem | LLVMSDiv | LLVMSRem)
        );
        let is_harmless = value.is_arithmetic()
            || is_division && value.operand(1).as_integer().is_some_and(|it| it > 0)
            || matches!(
                value.opcode(),
                Some(LLVMICmp | LLVMSelect | LLVMGetElementPtr)
            )
            || ["llvm.smin.", "llvm.smax.", "llvm.umin.", "llvm.umax."]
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
}
