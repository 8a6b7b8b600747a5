//! Carries undefined bits from the inputs of an arithmetic instruction to its outputs.

use hipsan_abi::checks::Problem;
use hipsan_abi::side_table::Tag;

use super::registers::Registers;
use super::rules::{self, Bits, Outcome};
use super::sources::{Origin, Taint, Tracer};
use crate::checks::event::Position;
use crate::flow::{Input, LaneOperation, Rule, ScalarOperation, Scc, Word};
use crate::lanes::{lanes_of, low_bits, split};
use crate::wave::{Sgpr, Wave};

impl Registers {
    pub(super) fn run_scalar(
        &mut self,
        operation: &ScalarOperation,
        wave: &Wave,
        at: &Position,
        tracer: &mut Tracer<'_>,
    ) {
        let ScalarOperation {
            rule,
            width,
            inputs,
            ..
        } = operation;
        let mut operands = [(Bits::default(), Origin::default()); 4];
        for (operand, input) in operands.iter_mut().zip(inputs) {
            *operand = self.input(wave, input, 0);
        }
        if operation.reads_scc {
            let scc = Input {
                word: Word::Scalar(Sgpr::SCC),
                shift: 0,
                width: 1,
                sign_extend: false,
            };
            operands[3] = self.input(wave, &scc, 0);
        }
        let (outcome, mut origin) =
            evaluate(*rule, *width, operands, at, self.swapped[at.first_lane()]);
        let is_comparison = operation.output.is_none();
        if is_comparison && outcome.flag_is_undefined {
            tracer.note_use(
                &mut origin,
                Problem::UninitializedCondition,
                at,
                at.first_lane(),
            );
        }
        let scc = match operation.scc {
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
        match operation.output {
            Some((first, count)) if operation.saves_exec => {
                self.set_scalars(first, count, 0, origin);
                self.set_scalars(Sgpr::EXEC, count, outcome.result.undefined, origin);
            }
            Some((first, count)) => {
                self.set_scalars(first, count, outcome.result.undefined, origin)
            }
            None => {}
        }
    }

    /// `pending` is working space.
    pub(super) fn run_lanes(
        &mut self,
        operations: &[LaneOperation],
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
        operation: &LaneOperation,
        wave: &Wave,
        at: &Position,
        tracer: &mut Tracer<'_>,
        pending: &mut Pending,
    ) {
        let mut inputs = [Input {
            word: Word::Constant(0),
            shift: 0,
            width: 32,
            sign_extend: false,
        }; 3];
        let mut tainted = 0;
        for (index, (input, written)) in inputs.iter_mut().zip(&operation.inputs).enumerate() {
            *input = *written;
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
        let (flags, flag_origin) = operation
            .flags_from
            .map(|first| self.mask(wave, first))
            .unwrap_or_default();
        pending.written = operation
            .dpp
            .as_ref()
            .map_or(at.exec, |(_, written)| written(wave));
        pending.results.clear();
        (pending.flags, pending.flag_origin) = (0, Origin::default());
        for lane in lanes_of((tainted | flags.undefined) & pending.written) {
            let first_lane = operation
                .dpp
                .as_ref()
                .map_or(Some(lane), |(source, _)| source(wave, lane));
            let operands = [
                first_lane
                    .map(|lane| self.input(wave, &inputs[0], lane))
                    .unwrap_or_default(),
                self.input(wave, &inputs[1], lane),
                self.input(wave, &inputs[2], lane),
                (flags.map(|bits| bits >> lane & 1), flag_origin),
            ];
            let (outcome, mut origin) = evaluate(
                operation.rule,
                operation.width,
                operands,
                at,
                self.swapped[lane],
            );
            origin.computed |= operation.is_modified;
            pending
                .results
                .push((lane, outcome.result.undefined, origin));
            if outcome.flag_is_undefined && !operation.flags_to.is_empty() {
                if pending.flags == 0 {
                    if operation.output.is_none() {
                        tracer.note_use(&mut origin, Problem::UninitializedCondition, at, lane);
                    }
                    pending.flag_origin = origin;
                }
                pending.flags |= 1 << lane;
            }
        }
    }

    fn commit(&mut self, operation: &LaneOperation, wave: &Wave, pending: &Pending) {
        for &first in &operation.flags_to {
            self.set_scalars(first, wave.size() / 32, pending.flags, pending.flag_origin);
        }
        let Some(output) = operation.output else {
            return;
        };
        let first = output.register.plus(wave.register_offsets[3].into());
        let field = low_bits(output.width) << output.shift;
        for word in 0..output.width.div_ceil(32) as usize {
            let (register, mask) = (first.plus(word), split(field)[word]);
            if output.preserves {
                for lane in lanes_of(pending.written & self.lanes(Word::Vector(register))) {
                    self.set_part(register, lane, mask, Taint::default());
                }
            } else {
                self.define(register, pending.written);
            }
            for &(lane, undefined, origin) in &pending.results {
                let bits = split(undefined << output.shift)[word];
                self.set_part(register, lane, mask, Taint { bits, origin });
            }
        }
    }
}

/// What an operation is about to write.
#[derive(Default)]
pub(super) struct Pending {
    written: u64,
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
    outcome.computes |= rule == Rule::Add && at.tag == Some(Tag::NarrowAtomic);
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
