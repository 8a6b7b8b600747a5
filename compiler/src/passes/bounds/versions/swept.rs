//! Tests the accesses that a sweep moves: in indices where the host can answer, and else in bytes.

use hipsan_abi::answers::{Index, Question, Topic};

use super::sweep::{Extent, MAX_SPAN, Sweep, Tests};
use super::{Candidates, Group, GroupKey, check_of};
use crate::analysis::probe::Probe;
use crate::context::Context;
use crate::ir::Value;
use crate::passes::bounds::plan::Check;
use crate::passes::bounds::questions::{Argument, admit_indices, kind_of_index};

#[derive(PartialEq)]
pub(super) struct Key {
    pub(super) anchor: Value,
    /// The terms that do not change in the loop.
    pub(super) terms: Vec<(Value, i64)>,
    pub(super) sweep: Option<Sweep>,
}

impl GroupKey for Key {
    const MAX_MEMBERS: usize = usize::MAX;
    /// Each step must keep the alignment, which is required of the step for one member at a time.
    const MAY_MIX_ALIGNMENTS: bool = false;
}

/// A sweep, with the least and the greatest constant that is added to its index.
#[derive(Clone, Copy)]
pub(super) struct Swept {
    pub(super) sweep: Sweep,
    pub(super) constants: [i64; 2],
}

impl Key {
    /// The argument and the kind of index, if the host can answer for the sweep in 32 bits.
    pub(super) fn as_indices(&self, check: &Check) -> Option<(Argument, Index)> {
        let module = check.access.instruction.function().module();
        let sweep = self.sweep.filter(|_| self.terms.is_empty())?;
        let index = match (sweep.start?.ty().bits(), sweep.is_signed) {
            (32, true) => Index::I32,
            (32, false) => Index::U32,
            (64, _) => kind_of_index(module, sweep.start?),
            _ => Index::I64,
        };
        let is_aligned = |bytes: i64| bytes.unsigned_abs().is_multiple_of(check.access.alignment);
        let fits =
            index != Index::I64 && is_aligned(sweep.scale) && is_aligned(check.address.constant);
        Argument::of(module, self.anchor)
            .filter(|_| fits)
            .zip(Some(index))
    }
}

impl Swept {
    pub(super) fn test<'a>(
        self,
        context: &mut Context,
        tests: &mut Tests,
        extent: Extent,
        groups: impl Iterator<Item = &'a Group<Key>>,
        candidates: &Candidates,
    ) {
        let (module, Self { sweep, constants }) = (context.module, self);
        let range @ (first, span) = sweep.range(tests, extent);
        // A narrow index that the host has answered for cannot wrap: its answers end where it would.
        let is_narrow = sweep.start.is_some_and(|start| start.ty().bits() < 64);
        let in_index = if is_narrow { constants[0] } else { 0 };
        let is_upwards = !sweep.is_downwards();
        let mut may_wrap = constants[0] != constants[1];
        let mut joints = Vec::<(Index, Vec<Question>)>::new();
        for group in groups {
            let model = check_of(candidates, group.members[0].0);
            let length = group.end.abs_diff(group.first);
            let is_aligned = group
                .first
                .unsigned_abs()
                .is_multiple_of(model.access.alignment);
            let as_indices = group.key.as_indices(model);
            match as_indices.filter(|_| is_aligned && (is_narrow || is_upwards)) {
                Some((argument, index)) => {
                    let topic = Topic::Indices {
                        index,
                        scale: sweep.scale,
                        constant: group.first.wrapping_sub(in_index * sweep.scale),
                        length: length as u32,
                    };
                    let question = argument.question(model.alignment(context), topic);
                    match joints.iter_mut().find(|joint| joint.0 == index) {
                        Some(joint) => joint.1.push(question),
                        None => joints.push((index, vec![question])),
                    }
                }
                None => {
                    may_wrap = true;
                    tests.require_within(span, 0, MAX_SPAN);
                    let terms = [&group.key.terms[..], &[(first, sweep.scale)]].concat();
                    let extra = tests.builder.mul(span, module.i64(sweep.scale as u64));
                    tests.require(group.probe(
                        Probe::Sweep,
                        &tests.builder,
                        (group.key.anchor, &terms, 0),
                        extra,
                    ));
                }
            }
        }
        for (_, joint) in joints {
            let first = tests.builder.add(first, module.i64(in_index as u64));
            let first = tests.builder.resize(first, module.int(32));
            let (span, at) = (tests.saturated(span), tests.position());
            tests.require(admit_indices(&mut context.info, &joint, first, span, at));
        }
        if may_wrap {
            sweep.require_no_wrap(tests, range, constants);
        }
    }
}
