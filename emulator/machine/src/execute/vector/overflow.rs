//! The mode in which a half that overflows becomes the largest finite one.

use crate::decode::{Float, Function, Kind, LaneOp};
use crate::lanes::LANES;
use crate::number::Half;
use crate::wave::{RowIndex, Wave};

/// An infinity stays if it comes from an infinite source, or from a division by zero.
#[cold]
#[inline(never)]
pub(super) fn saturate_halves(op: &LaneOp, wave: &mut Wave, results: RowIndex) {
    let sources = RowIndex::STAGED.map(|[low, _]| *wave.row(low));
    let results = wave.row_mut(results);
    let all = 0..op.sources.len();
    // Each half's place, and the sources that it comes from.
    let halves = match (op.function.signature().result, op.function) {
        (Kind::F16, Function::Float(Float::DivFixup, _)) => [Some((0, 1..3)), None],
        (Kind::F16, _) => [Some((0, all)), None],
        (Kind::F16Pair, _) => [Some((0, 0..1)), Some((16, 1..2))],
        _ => return,
    };
    let divides = matches!(
        op.function,
        Function::Float(Float::Rcp | Float::Rsq | Float::Log | Float::DivFixup, _)
    );
    let explains = |index: usize, lane: usize| {
        let bits = sources[index][lane];
        let [low, high] = [bits, bits >> 16].map(|bits| Half::from_bits(bits).0);
        match op.sources[index].kind {
            Kind::F16 => low.is_infinite() || divides && low == 0.0,
            Kind::F16Pair => low.is_infinite() || high.is_infinite(),
            Kind::F32 => f32::from_bits(bits).is_infinite(),
            _ => false,
        }
    };
    for (shift, indices) in halves.into_iter().flatten() {
        for lane in 0..LANES {
            let is_infinite = results[lane] >> shift & 0x7fff == 0x7c00;
            if is_infinite && !indices.clone().any(|index| explains(index, lane)) {
                results[lane] -= 1 << shift;
            }
        }
    }
}
