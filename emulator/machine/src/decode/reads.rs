//! Which registers an instruction reads, as its operands name them.

use super::{
    Condition, Control, LaneOp, MatrixOp, Move, Op, Pattern, Route, Target, Transfer, Word,
};
use crate::target::Sgpr;

impl Op {
    /// Calls `visit` with the first of each run of registers, and their number. A mask takes
    /// `mask_words`. Left out are EXEC, SCC, and registers that are reached through an index.
    #[inline(always)]
    pub(crate) fn for_each_read(&self, mask_words: usize, visit: &mut impl FnMut(Word, usize)) {
        match self {
            Self::Lanes(ops) => ops.iter().for_each(|op| of_lanes(op, mask_words, visit)),
            Self::Scalar(op) => {
                for (kind, source) in op.function.signature().source_kinds().zip(op.sources) {
                    visit(source.into(), kind.width().div_ceil(32) as usize);
                }
            }
            Self::Memory(op) => of_access(&op.route, visit),
            Self::Control(op) => of_control(op, mask_words, visit),
            Self::Move(op) => of_move(op, visit),
            Self::Matrix(op) => of_matrix(op, visit),
            Self::Conversion(op) => {
                let inputs = op.inputs.iter().map(|it| it.first.plus(it.bit / 32));
                let all = inputs.chain(op.seed).chain(op.scale);
                all.for_each(|word| visit(word, 1));
            }
            Self::Unsupported(_) => {}
        }
    }
}

#[inline(always)]
fn of_lanes(op: &LaneOp, mask_words: usize, visit: &mut impl FnMut(Word, usize)) {
    for source in &op.sources {
        visit(source.word, 1 + usize::from(source.kind.is_wide()));
    }
    visit(op.flags_from.into(), mask_words);
}

fn of_access(route: &Route, visit: &mut impl FnMut(Word, usize)) {
    route.address_words().for_each(|word| visit(word, 1));
    route.transfers(0, &mut |transfer| {
        let words = transfer.size().div_ceil(4);
        match transfer {
            Transfer::Load { .. } => {}
            Transfer::Store { from, .. } => visit(Word::Vector(from), words),
            Transfer::Atomic { operands, .. } => {
                for first in operands {
                    visit(Word::Vector(first), words);
                }
            }
        }
    });
}

fn of_control(op: &Control, mask_words: usize, visit: &mut impl FnMut(Word, usize)) {
    match *op {
        Control::Branch {
            condition: Condition::Vcc(_),
            ..
        } => visit(Word::Scalar(Sgpr::VCC), mask_words),
        Control::Jump {
            target: Target::Absolute(address),
            ..
        } => visit(address.into(), 2),
        Control::SetMode { value, .. } | Control::IndexRegisters { index: value, .. } => {
            visit(value.into(), 1)
        }
        Control::GridBarrier(count) => visit(Word::Vector(count), 1),
        _ => {}
    }
}

fn of_move(op: &Move, visit: &mut impl FnMut(Word, usize)) {
    let vector = |register| Some(Word::Vector(register));
    let words = match *op {
        Move::ReadLane { from, lane, .. } => [vector(from), lane.map(Word::from), None],
        Move::WriteLane { from, lane, .. } => [Some(from.into()), Some(lane.into()), None],
        Move::CountLanes { mask, addend, .. } => [Some(mask), Some(addend), None],
        Move::Swap {
            sides: [(first, _), (second, _)],
            ..
        }
        | Move::SwapLanes {
            registers: [first, second],
            ..
        } => [vector(first), vector(second), None],
        Move::Relative { .. } | Move::RelativeScalar { .. } => [None; 3],
        Move::Gather {
            from,
            pattern: Pattern::Rows { selectors, .. },
            ..
        } => [vector(from), Some(selectors[0]), Some(selectors[1])],
        Move::Gather {
            from, ref pattern, ..
        } => [vector(from), pattern.steered_by().and_then(vector), None],
    };
    words.into_iter().flatten().for_each(|word| visit(word, 1));
}

fn of_matrix(op: &MatrixOp, visit: &mut impl FnMut(Word, usize)) {
    for matrix in op.factors.iter().chain([&op.addend]) {
        visit(matrix.first, matrix.registers);
    }
    for selector in op.positions.iter().chain(op.scales.iter().flatten()) {
        visit(Word::Vector(selector.register), 1);
    }
}
