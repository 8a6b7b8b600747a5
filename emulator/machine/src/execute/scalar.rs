//! Scalar arithmetic, logic and comparisons.
//!
//! Each is a closure whose signature gives the operands. A `bool` there is SCC.

use super::context::{Execute, Style, on_wave};
use super::value::{Outcome, Value};
use super::vector;
use crate::decode::{
    Function, Kind, Logic, Number, Relation, Saved, Scalar, ScalarFunction, ScalarOp, Source,
};
use crate::lanes::{join, low_bits, split};
use crate::number::Half;
use crate::target::Sgpr;
use crate::wave::Wave;

/// Returns its last step, and appends any others to `earlier`.
pub(super) fn compile(op: ScalarOp, style: Style, earlier: &mut Vec<Execute>) -> Execute {
    match op.function {
        ScalarFunction::Plain(function) => plain(function, op),
        ScalarFunction::Logic(function, kind) => logic(function, kind, op),
        ScalarFunction::OfLane {
            function,
            sign,
            adjustment,
        } => match function {
            Function::Compare(relation, Number::I32) => compare::<i32>(relation, op),
            Function::Compare(relation, Number::U32) => compare::<u32>(relation, op),
            Function::Compare(relation, Number::U64) => compare::<u64>(relation, op),
            _ => {
                let signature = function.signature();
                let sources = op.sources.into_iter().zip(signature.source_kinds());
                let mut sources =
                    Vec::from_iter(sources.map(|(it, kind)| Source::plain(it.into(), kind)));
                sources[0].sign = sign;
                vector::compile_for_scalars(function, sources, adjustment, style, earlier);
                on_wave(move |wave| {
                    let (value, flag) = vector::scalar_result(wave);
                    let scc = signature.gives_flag.then_some(flag);
                    commit(wave, op.to, signature.result, value, scc);
                })
            }
        },
    }
}

#[inline(always)]
fn commit(wave: &mut Wave, to: Sgpr, kind: Kind, [low, high]: [u32; 2], scc: Option<bool>) {
    if kind.is_wide() {
        wave.set_pair(to, join(low, high));
    } else if kind != Kind::Absent {
        wave.set_sgpr(to, low);
    }
    if let Some(flag) = scc {
        wave.set_scc(flag);
    }
}

fn ternary<A: Value, B: Value, C: Value, R: Outcome>(
    op: ScalarOp,
    compute: impl Fn(A, B, C) -> R + Send + Sync + 'static,
) -> Execute {
    // A test makes one of each.
    #[cfg(test)]
    assert_eq!(
        super::value::signature_of::<A, B, C, (), R>(),
        op.function.signature(),
        "{op:?}"
    );
    let ScalarOp { sources, to, .. } = op;
    on_wave(move |wave| {
        let ([a, b, c], scc) = (
            sources.map(|source| split(wave.uniform_pair(source))),
            wave.scc(),
        );
        let outcome = compute(
            A::from_words(a[0], a[1], scc),
            B::from_words(b[0], b[1], scc),
            C::from_words(c[0], c[1], scc),
        );
        let (value, flag) = outcome.into_parts();
        commit(wave, to, R::VALUE, value, R::HAS_FLAG.then_some(flag));
    })
}

fn binary<A: Value, B: Value, R: Outcome>(
    op: ScalarOp,
    compute: impl Fn(A, B) -> R + Send + Sync + 'static,
) -> Execute {
    ternary(op, move |a, b, ()| compute(a, b))
}

fn unary<A: Value, R: Outcome>(
    op: ScalarOp,
    compute: impl Fn(A) -> R + Send + Sync + 'static,
) -> Execute {
    ternary(op, move |a, (), ()| compute(a))
}

/// A result that sets SCC if it is not zero.
fn tested<T: Default + PartialEq + Copy>(value: T) -> (T, bool) {
    (value, value != T::default())
}

fn compare<T: Value + Ord>(relation: Relation, op: ScalarOp) -> Execute {
    let Relation {
        less,
        equal,
        greater,
        ..
    } = relation;
    binary(op, move |a: T, b: T| {
        (less & (a < b)) | (equal & (a == b)) | (greater & (a > b))
    })
}

fn logic(function: Logic, kind: Kind, op: ScalarOp) -> Execute {
    let ones = |inverted: bool| u64::from(inverted).wrapping_neg();
    match function {
        Logic::And(inverted) => {
            let [first, second, result] = inverted.map(ones);
            bitwise(kind, op, move |a, b| (a ^ first) & (b ^ second) ^ result)
        }
        Logic::Xor { inverted } => {
            let result = ones(inverted);
            bitwise(kind, op, move |a, b| a ^ b ^ result)
        }
    }
}

fn bitwise(
    kind: Kind,
    op: ScalarOp,
    compute: impl Fn(u64, u64) -> u64 + Send + Sync + 'static,
) -> Execute {
    match op.saves_exec {
        None if kind.is_wide() => binary(op, move |a: u64, b: u64| tested(compute(a, b))),
        None => binary(op, move |a: u32, b: u32| {
            tested(compute(a.into(), b.into()) as u32)
        }),
        Some(saved) => on_wave(move |wave| {
            let old = wave.exec();
            let new = compute(wave.uniform_pair(op.sources[0]), old);
            wave.set_mask(op.to, if saved == Saved::OldExec { old } else { new });
            wave.set_mask(Sgpr::EXEC, new);
            wave.set_scc(wave.exec() != 0);
        }),
    }
}

fn plain(function: Scalar, op: ScalarOp) -> Execute {
    let shift_add = |shift: u32| {
        binary(op, move |a: u32, b: u32| {
            let sum = (u64::from(a) << shift) + u64::from(b);
            (sum as u32, sum >> 32 != 0)
        })
    };
    match function {
        Scalar::Mov32 => unary(op, |a: u32| a),
        Scalar::Mov64 => unary(op, |a: u64| a),
        Scalar::Select32 => ternary(op, |a: u32, b: u32, scc: bool| if scc { b } else { a }),
        Scalar::Select64 => ternary(op, |a: u64, b: u64, scc: bool| if scc { b } else { a }),
        Scalar::AddU32 => binary(op, u32::overflowing_add),
        Scalar::SubU32 => binary(op, u32::overflowing_sub),
        Scalar::AddI32 => binary(op, i32::overflowing_add),
        Scalar::SubI32 => binary(op, i32::overflowing_sub),
        Scalar::AddWithCarry => ternary(op, u32::carrying_add),
        Scalar::SubWithBorrow => ternary(op, u32::borrowing_sub),
        Scalar::Add64 => binary(op, u64::wrapping_add),
        Scalar::Sub64 => binary(op, u64::wrapping_sub),
        Scalar::Mul32 => binary(op, u32::wrapping_mul),
        Scalar::Mul64 => binary(op, u64::wrapping_mul),
        Scalar::MulHiU32 => binary(op, |a: u32, b: u32| {
            ((u64::from(a) * u64::from(b)) >> 32) as u32
        }),
        Scalar::MulHiI32 => binary(op, |a: i32, b: i32| {
            ((i64::from(a) * i64::from(b)) >> 32) as i32
        }),
        Scalar::MinI32 => binary(op, |a: i32, b: i32| (a.min(b), a < b)),
        Scalar::MinU32 => binary(op, |a: u32, b: u32| (a.min(b), a < b)),
        Scalar::MaxI32 => binary(op, |a: i32, b: i32| (a.max(b), a > b)),
        Scalar::MaxU32 => binary(op, |a: u32, b: u32| (a.max(b), a > b)),
        Scalar::Abs => unary(op, |a: i32| tested(a.wrapping_abs())),
        Scalar::AbsDiff => binary(op, |a: i32, b: i32| {
            tested(a.wrapping_sub(b).wrapping_abs())
        }),
        Scalar::ExtendI8 => unary(op, |a: u32| i32::from(a as i8)),
        Scalar::ExtendI16 => unary(op, |a: u32| i32::from(a as i16)),
        Scalar::Shl1Add => shift_add(1),
        Scalar::Shl2Add => shift_add(2),
        Scalar::Shl3Add => shift_add(3),
        Scalar::Shl4Add => shift_add(4),
        Scalar::Not32 => unary(op, |a: u32| tested(!a)),
        Scalar::Not64 => unary(op, |a: u64| tested(!a)),
        Scalar::Shl32 => binary(op, |a: u32, b: u32| tested(a.wrapping_shl(b))),
        Scalar::Shl64 => binary(op, |a: u64, b: u32| tested(a.wrapping_shl(b))),
        Scalar::ShrU32 => binary(op, |a: u32, b: u32| tested(a.wrapping_shr(b))),
        Scalar::ShrU64 => binary(op, |a: u64, b: u32| tested(a.wrapping_shr(b))),
        Scalar::ShrI32 => binary(op, |a: i32, b: u32| tested(a.wrapping_shr(b))),
        Scalar::ShrI64 => binary(op, |a: i64, b: u32| tested(a.wrapping_shr(b))),
        Scalar::Mask32 => binary(op, |width: u32, at: u32| {
            (low_bits(width & 31) as u32).wrapping_shl(at)
        }),
        Scalar::Mask64 => binary(op, |width: u32, at: u32| {
            low_bits(width & 63).wrapping_shl(at)
        }),
        Scalar::ExtractU32 => binary(op, |a: u32, b: u32| {
            tested(extract(a.into(), b, 31, false) as u32)
        }),
        Scalar::ExtractI32 => binary(op, |a: i32, b: u32| {
            tested(extract(a as u64, b, 31, true) as u32)
        }),
        Scalar::ExtractU64 => binary(op, |a: u64, b: u32| tested(extract(a, b, 63, false))),
        Scalar::ExtractI64 => binary(op, |a: i64, b: u32| tested(extract(a as u64, b, 63, true))),
        Scalar::Reverse32 => unary(op, u32::reverse_bits),
        Scalar::Reverse64 => unary(op, u64::reverse_bits),
        Scalar::CountZeros32 => unary(op, |a: u32| tested(a.count_zeros())),
        Scalar::CountZeros64 => unary(op, |a: u64| tested(a.count_zeros())),
        Scalar::CountOnes32 => unary(op, |a: u32| tested(a.count_ones())),
        Scalar::CountOnes64 => unary(op, |a: u64| tested(a.count_ones())),
        Scalar::LowestZero32 => unary(op, |a: u32| found(a.trailing_ones(), 32)),
        Scalar::LowestZero64 => unary(op, |a: u64| found(a.trailing_ones(), 64)),
        Scalar::LowestOne32 => unary(op, |a: u32| found(a.trailing_zeros(), 32)),
        Scalar::LowestOne64 => unary(op, |a: u64| found(a.trailing_zeros(), 64)),
        Scalar::LeadingZeros32 => unary(op, |a: u32| found(a.leading_zeros(), 32)),
        Scalar::LeadingZeros64 => unary(op, |a: u64| found(a.leading_zeros(), 64)),
        Scalar::LeadingSigns32 => unary(op, |a: i32| found((a ^ a >> 31).leading_zeros(), 32)),
        Scalar::LeadingSigns64 => unary(op, |a: i64| found((a ^ a >> 63).leading_zeros(), 64)),
        Scalar::ClearBit32 => binary(op, |old: u32, bit: u32| old & !1u32.wrapping_shl(bit)),
        Scalar::ClearBit64 => binary(op, |old: u64, bit: u32| old & !1u64.wrapping_shl(bit)),
        Scalar::SetBit32 => binary(op, |old: u32, bit: u32| old | 1u32.wrapping_shl(bit)),
        Scalar::SetBit64 => binary(op, |old: u64, bit: u32| old | 1u64.wrapping_shl(bit)),
        Scalar::IsBitClear32 => binary(op, |a: u32, bit: u32| a.wrapping_shr(bit) & 1 == 0),
        Scalar::IsBitClear64 => binary(op, |a: u64, bit: u32| a.wrapping_shr(bit) & 1 == 0),
        Scalar::IsBitSet32 => binary(op, |a: u32, bit: u32| a.wrapping_shr(bit) & 1 != 0),
        Scalar::IsBitSet64 => binary(op, |a: u64, bit: u32| a.wrapping_shr(bit) & 1 != 0),
        Scalar::PackLowLow => binary(op, |a: u32, b: u32| a & 0xffff | b << 16),
        Scalar::PackLowHigh => binary(op, |a: u32, b: u32| a & 0xffff | b & 0xffff_0000),
        Scalar::PackHighLow => binary(op, |a: u32, b: u32| a >> 16 | b << 16),
        Scalar::PackHighHigh => binary(op, |a: u32, b: u32| a >> 16 | b & 0xffff_0000),
        Scalar::WholeQuads32 => unary(op, |a: u32| tested(whole_quads(a.into()) as u32)),
        Scalar::WholeQuads64 => unary(op, |a: u64| tested(whole_quads(a))),
        Scalar::QuadMask32 => unary(op, |a: u32| tested(bit_per_quad(a.into()) as u32)),
        Scalar::QuadMask64 => unary(op, |a: u64| tested(bit_per_quad(a))),
        Scalar::DoubleBits => unary(op, |a: u32| {
            (0..32)
                .map(|bit| (u64::from(a >> bit & 1) * 3) << (2 * bit))
                .sum::<u64>()
        }),
        Scalar::WidenHighHalf => unary(op, |a: u32| Half::from_bits(a >> 16).0 as f32),
    }
}

/// The field of `value` whose offset is in the low bits of `field` and whose width is in bits 16 to 22.
fn extract(value: u64, field: u32, offset_mask: u32, signed: bool) -> u64 {
    let (offset, width) = (field & offset_mask, (field >> 16 & 0x7f).min(64));
    match (width, signed) {
        (0, _) => 0,
        (_, true) => (value as i64 >> offset << (64 - width) >> (64 - width)) as u64,
        (_, false) => value >> offset & low_bits(width),
    }
}

/// A bit's position, or -1 if the search ran through all `width` bits.
fn found(position: u32, width: u32) -> u32 {
    if position == width {
        u32::MAX
    } else {
        position
    }
}

fn whole_quads(mask: u64) -> u64 {
    ((mask | mask >> 1 | mask >> 2 | mask >> 3) & 0x1111_1111_1111_1111) * 15
}

fn bit_per_quad(mask: u64) -> u64 {
    (0..16)
        .map(|quad| u64::from(mask >> (4 * quad) & 15 != 0) << quad)
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decode::Uniform;

    #[test]
    fn each_closure_has_the_signature_that_its_row_states() {
        for &function in Scalar::EVERY {
            // `ternary` compares them.
            drop(plain(
                function,
                ScalarOp {
                    function: ScalarFunction::Plain(function),
                    sources: [Uniform::ZERO; 3],
                    to: Sgpr::SINK,
                    saves_exec: None,
                },
            ));
        }
    }
}
