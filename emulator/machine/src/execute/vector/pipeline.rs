//! Makes the steps of a lane-by-lane instruction.
//!
//! An operation's loop is the same whatever the encoding and the modifiers. It reads and writes the
//! usual operands where they are, and is then the only step. Any other operand passes through a
//! staging row, with a step of `staging` before or after.

use super::functions::operation;
use super::operation::{Operands, Place};
use super::overflow::saturate_halves;
use super::staging::{self, Slot};
use crate::decode::{Adjustment, Function, Kind, LaneOp, Source, Uniform, Word};
use crate::execute::context::{Execute, Style, on_wave};
use crate::lanes::split;
use crate::target::{Sgpr, Vgpr};
use crate::wave::RowIndex;

/// Appends one or two operations as one instruction: both read before either writes.
pub(in crate::execute) fn compile(ops: &[LaneOp], style: Style, steps: &mut Vec<Execute>) {
    let rows = Vec::from_iter(ops.iter().map(|op| rows_of_result(op, style)));
    let is_simple = |op: &LaneOp| op.flags_to.len() <= usize::from(ops.len() == 1);
    let may_write = rows.iter().all(Option::is_some) && ops.iter().all(is_simple);
    let mut writes = Vec::new();
    for (index, (op, slot)) in ops.iter().zip(Slot::ALL).enumerate() {
        let is_still_read = ops[index + 1..].iter().any(|later| reads_result(later, op));
        let mut operands = fetch(op, style, slot, steps);
        match rows[index].filter(|_| may_write && !is_still_read) {
            Some(rows) => {
                operands.result = rows;
                operands.flags_to = op.flags_to.first().copied().unwrap_or(Sgpr::SINK);
            }
            None => writes.push(staging::write(op, slot, operands.lanes)),
        }
        compute(op, style, slot, operands, steps);
    }
    steps.extend(writes);
}

/// Appends what one lane would compute. The step that follows finds it by [`staging::scalar_result`].
pub(in crate::execute) fn compile_for_scalars(
    function: Function,
    sources: Vec<Source>,
    adjustment: Adjustment,
    style: Style,
    steps: &mut Vec<Execute>,
) {
    let op = LaneOp {
        function,
        sources,
        dpp: None,
        flags_from: Uniform::ZERO,
        destination: None,
        flags_to: Vec::new(),
    };
    let slot = Slot::ALL[0];
    let mut operands = fetch(&op, style, slot, steps);
    operands.lanes = slot.lanes;
    steps.push(on_wave(move |wave| wave.set_pair(slot.lanes, 1)));
    compute(&op, style, slot, operands, steps);
    let kind = function.signature().result;
    steps.push(on_wave(move |wave| {
        staging::adjust(adjustment, kind, slot, wave)
    }));
}

fn compute(op: &LaneOp, style: Style, slot: Slot, operands: Operands, steps: &mut Vec<Execute>) {
    steps.push((operation(op.function).on)(operands));
    if style == Style::General {
        let op = op.clone();
        steps.push(on_wave(move |wave| {
            if wave.mode.saturates() {
                saturate_halves(&op, wave, slot.rows[0]);
            }
        }));
    }
}

/// Appends the steps that stage sources. The operands have their results in `slot`.
fn fetch(op: &LaneOp, style: Style, slot: Slot, steps: &mut Vec<Execute>) -> Operands {
    let mut operands = Operands {
        sources: RowIndex::STAGED.map(|rows| rows.map(Place::Row)),
        result: slot.rows,
        lanes: Sgpr::EXEC,
        flags_from: Sgpr::STAGED_FLAGS,
        flags_to: slot.flags,
    };
    match op.flags_from {
        Uniform::Register(register) => operands.flags_from = register,
        Uniform::Constant(0) => operands.flags_from = Sgpr::ZERO,
        Uniform::Constant(bits) => {
            steps.push(on_wave(move |wave| wave.set_pair(Sgpr::STAGED_FLAGS, bits)))
        }
    }
    for (index, (&source, places)) in op.sources.iter().zip(&mut operands.sources).enumerate() {
        let dpp = op.dpp.clone().filter(|_| index == 0);
        let is_as_it_is = !source.is_modified() && dpp.is_none() && style.leaves_alone(source.kind);
        if dpp.is_some() {
            operands.lanes = slot.lanes;
            steps.push(on_wave(move |wave| wave.set_pair(slot.lanes, wave.exec())));
        }
        match source.word {
            Word::Constant(bits) if is_as_it_is => {
                *places = split(bits).map(|word| Place::Uniform(Sgpr::ZERO, word))
            }
            Word::Scalar(first) if is_as_it_is => {
                *places = [first, first.plus(1)].map(|it| Place::Uniform(it, 0))
            }
            Word::Vector(first) if is_as_it_is && let Some(rows) = rows_of(first, source.kind) => {
                *places = rows.map(Place::Row)
            }
            _ => steps.push(staging::fetch(source, index, dpp, slot)),
        }
    }
    operands
}

fn rows_of(first: Vgpr, kind: Kind) -> Option<[RowIndex; 2]> {
    let last = first.plus(kind.is_wide().into());
    Some([RowIndex::of(first)?, RowIndex::of(last)?])
}

/// `None` if the result must be staged.
fn rows_of_result(op: &LaneOp, style: Style) -> Option<[RowIndex; 2]> {
    let kind = op.function.signature().result;
    match op.destination {
        _ if !style.leaves_alone(kind) => None,
        Some(to) if to.is_modified() => None,
        Some(to) => rows_of(to.register, kind),
        None => Some(Slot::ALL[0].rows),
    }
}

fn reads_result(reader: &LaneOp, of: &LaneOp) -> bool {
    let span = |first: Vgpr, kind: Kind| first.0..=first.0 + u16::from(kind.is_wide());
    let written = of
        .destination
        .map(|to| span(to.register, of.function.signature().result));
    reader
        .sources
        .iter()
        .any(|source| match (source.word, &written) {
            (Word::Vector(first), Some(written)) => {
                span(first, source.kind).any(|it| written.contains(&it))
            }
            _ => false,
        })
}
