//! Carries undefined bits from the inputs of an arithmetic instruction to its outputs.

use hipsan_abi::checks::Problem;
use hipsan_abi::side_table::Tag;

use super::registers::{Input, Registers};
use super::rules::{self, Bits, Outcome};
use super::sources::{Origin, Taint, Tracer};
use crate::checks::checker::Position;
use crate::decode::{Kind, LaneOp, Rule, Saved, ScalarOp, Scc, Surround, Word};
use crate::lanes::{lanes_of, low_bits, split};
use crate::target::Sgpr;
use crate::wave::Wave;

impl Registers {
    pub(super) fn run_scalar(
        &mut self,
        operation: &ScalarOp,
        wave: &Wave,
        at: &Position,
        tracer: &mut Tracer<'_>,
    ) {
        let (function, signature) = (operation.function, operation.function.signature());
        let mut operands = [(Bits::default(), Origin::default()); 4];
        for (index, kind) in signature.source_kinds().enumerate() {
            let input = Input::whole(operation.sources[index].into(), kind.width());
            operands[index] = self.input(wave, &input, 0);
        }
        if signature.takes_flag {
            operands[3] = self.input(wave, &Input::whole(Word::Scalar(Sgpr::SCC), 1), 0);
        }
        let swapped = self.swapped[at.first_lane()];
        let (outcome, mut origin) =
            evaluate(function.rule(), signature.width(), operands, at, swapped);
        let is_comparison = signature.result == Kind::Absent;
        if is_comparison && outcome.flag_is_undefined {
            tracer.note_use(
                &mut origin,
                Problem::UninitializedCondition,
                at,
                at.first_lane(),
            );
        }
        let scc = match function.scc() {
            Scc::Unchanged => None,
            Scc::Tested => Some(outcome.result.may_or_may_not_be_zero()),
            Scc::Flag => Some(outcome.flag_is_undefined),
        };
        if let Some(is_undefined) = scc {
            self.set_scalar(
                Sgpr::SCC,
                Taint {
                    bits: is_undefined.into(),
                    origin,
                },
            );
        }
        let (count, undefined) = (
            signature.width().div_ceil(32) as usize,
            outcome.result.undefined,
        );
        if operation.saves_exec.is_some() {
            self.set_scalars(Sgpr::EXEC, count, undefined, origin);
        }
        // EXEC is never left undefined.
        let is_old_exec = operation.saves_exec == Some(Saved::OldExec);
        self.set_scalars(
            operation.to,
            count,
            if is_old_exec { 0 } else { undefined },
            origin,
        );
    }

    /// `pending` is working space.
    pub(super) fn run_lanes(
        &mut self,
        operations: &[LaneOp],
        wave: &Wave,
        at: &Position,
        tracer: &mut Tracer<'_>,
        pending: &mut [Pending; 2],
    ) {
        for (operation, pending) in operations.iter().zip(&mut *pending) {
            self.compute(operation, wave, at, tracer, pending);
        }
        for (operation, pending) in operations.iter().zip(pending) {
            self.commit(operation, wave, pending);
        }
    }

    fn compute(
        &self,
        operation: &LaneOp,
        wave: &Wave,
        at: &Position,
        tracer: &mut Tracer<'_>,
        pending: &mut Pending,
    ) {
        let (signature, rule) = (operation.function.signature(), operation.function.rule());
        let mut inputs = [Input::whole(Word::Constant(0), 32); 3];
        let mut tainted = 0;
        for (index, (input, source)) in inputs.iter_mut().zip(&operation.sources).enumerate() {
            *input = Input::of(source);
            if let Word::Vector(register) = &mut input.word {
                *register = register.plus(wave.register_offsets[index].into());
            }
            let lanes = self.input_lanes(input);
            tainted |= if index == 0 && operation.dpp.is_some() && lanes != 0 {
                u64::MAX
            } else {
                lanes
            };
        }
        let (flags, flag_origin) = match signature.takes_flag {
            true => self.mask(wave, operation.flags_from.into()),
            false => Default::default(),
        };
        let dpp = operation.dpp.as_deref();
        pending.written = dpp.map_or(at.exec, |dpp| dpp.written_lanes(at.exec));
        pending.width = signature.width();
        pending.results.clear();
        (pending.flags, pending.flag_origin) = (0, Origin::default());
        for lane in lanes_of((tainted | flags.undefined) & pending.written) {
            let first_lane = dpp.map_or(Some(lane), |dpp| dpp.source_of(lane, at.exec));
            let operands = [
                first_lane
                    .map(|lane| self.input(wave, &inputs[0], lane))
                    .unwrap_or_default(),
                self.input(wave, &inputs[1], lane),
                self.input(wave, &inputs[2], lane),
                (flags.map(|bits| bits >> lane & 1), flag_origin),
            ];
            let (outcome, mut origin) =
                evaluate(rule, pending.width, operands, at, self.swapped[lane]);
            origin.computed |= operation
                .sources
                .iter()
                .any(|source| source.sign.is_changed());
            pending
                .results
                .push((lane, outcome.result.undefined, origin));
            if outcome.flag_is_undefined && !operation.flags_to.is_empty() {
                if pending.flags == 0 {
                    if operation.destination.is_none() {
                        tracer.note_use(&mut origin, Problem::UninitializedCondition, at, lane);
                    }
                    pending.flag_origin = origin;
                }
                pending.flags |= 1 << lane;
            }
        }
    }

    fn commit(&mut self, operation: &LaneOp, wave: &Wave, pending: &Pending) {
        for &first in &operation.flags_to {
            self.set_scalars(first, wave.size() / 32, pending.flags, pending.flag_origin);
        }
        let Some(destination) = operation.destination else {
            return;
        };
        let (shift, width, preserves) = match destination.field {
            Some((field, surround)) => (field.shift, field.width, surround == Surround::Preserve),
            None => (0, pending.width, false),
        };
        let first = destination.register.plus(wave.register_offsets[3].into());
        let field = low_bits(width) << shift;
        for word in 0..width.div_ceil(32) as usize {
            let (register, mask) = (first.plus(word), split(field)[word]);
            if preserves {
                for lane in lanes_of(pending.written & self.lanes(Word::Vector(register))) {
                    self.set_part(register, lane, mask, Taint::default());
                }
            } else {
                self.define(register, pending.written);
            }
            for &(lane, undefined, origin) in &pending.results {
                let bits = split(undefined << shift)[word];
                self.set_part(register, lane, mask, Taint { bits, origin });
            }
        }
    }
}

/// What an operation is about to write.
#[derive(Default)]
pub(super) struct Pending {
    written: u64,
    /// Of the result.
    width: u32,
    /// For each lane that has an undefined input: the result's undefined bits.
    results: Vec<(usize, u64, Origin)>,
    flags: u64,
    flag_origin: Origin,
}

/// `operands` are three inputs and a flag. `swapped` is the lane's entry in [`Registers::swapped`].
fn evaluate(
    rule: Rule,
    width: u32,
    operands: [(Bits, Origin); 4],
    at: &Position,
    swapped: u64,
) -> (Outcome, Origin) {
    let [a, b, c, flag] = operands.map(|(bits, _)| bits);
    let mut outcome = rules::apply(rule, width, [a, b, c], flag);
    // hipsan may test a pointer or an index long before the program uses it, if it ever does.
    outcome.flag_is_undefined &= at.tag != Some(Tag::Own) || rule == Rule::Classify;
    // The byte that a widened atomic adds to need not be the lowest.
    outcome.computes |=
        matches!(rule, Rule::Add | Rule::Subtract { .. }) && at.tag == Some(Tag::NarrowAtomic);
    // The test that ends a loop around a compare-and-swap has two copies of one word.
    let is_swapped = |(bits, origin): &(Bits, Origin)| {
        bits.undefined != 0 && !origin.computed && origin.address / 8 == swapped / 8
    };
    let is_retry_test = rule == Rule::Equal && operands[..2].iter().all(is_swapped);
    outcome.flag_is_undefined &= !is_retry_test;
    let is_tainted = |index: &usize| operands[*index].0.undefined != 0;
    let several = (0..operands.len()).filter(is_tainted).count() > 1;
    // An input whose undefined bits are all masked out must not lend the result its origin.
    let shows = |index: &usize| {
        let alone = |other: usize| Bits {
            undefined: if other == *index {
                operands[other].0.undefined
            } else {
                0
            },
            ..operands[other].0
        };
        !several
            || outcome.computes
            || rules::apply(rule, width, [0, 1, 2].map(alone), alone(3))
                .result
                .undefined
                != 0
    };
    let tainted = (0..operands.len()).filter(is_tainted);
    let origin = match rule {
        Rule::Select if flag.undefined != 0 => Some(operands[3].1),
        _ => tainted
            .map(|index| (!shows(&index), operands[index].1))
            .min_by_key(|&(is_hidden, origin)| (is_hidden, !origin.computed))
            .map(|(_, origin)| origin),
    };
    let origin = origin.unwrap_or_default();
    (
        outcome,
        Origin {
            computed: origin.computed || outcome.computes,
            ..origin
        },
    )
}
