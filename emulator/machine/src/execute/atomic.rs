//! The read-modify-write operations, for every kind of memory.

use half::bf16;

use crate::decode::Atomic;
use crate::number::Half;

/// Gives the new value from the old one and the instruction's two data operands. A 32-bit
/// operation gets zero-extended arguments, and the upper half of its result is dropped.
pub(super) type Change = fn(u64, u64, u64) -> u64;

fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

/// A NaN loses to a number, and -0 is less than +0.
fn lesser([old, new]: [u64; 2], value: fn(u64) -> f64) -> u64 {
    let (a, b) = (value(old), value(new));
    if a.is_nan() || !b.is_nan() && b.total_cmp(&a).is_lt() {
        new
    } else {
        old
    }
}

fn each_half(a: u64, b: u64, operation: fn(u16, u16) -> u16) -> u64 {
    let half = |shift: u32| u64::from(operation((a >> shift) as u16, (b >> shift) as u16)) << shift;
    half(0) | half(16)
}

/// For operands of `size` bytes.
pub(super) fn change(atomic: Atomic, size: usize) -> Change {
    match (atomic, size == 8) {
        (Atomic::Swap, _) => |_, new, _| new,
        (Atomic::CompareAndSwap, _) => |old, new, expected| if old == expected { new } else { old },
        (Atomic::FloatCompareAndSwap, false) => |old, new, expected| {
            if single(old) == single(expected) {
                new
            } else {
                old
            }
        },
        (Atomic::FloatCompareAndSwap, true) => |old, new, expected| {
            if f64::from_bits(old) == f64::from_bits(expected) {
                new
            } else {
                old
            }
        },
        (Atomic::And, _) => |old, a, _| old & a,
        (Atomic::Or, _) => |old, a, _| old | a,
        (Atomic::Xor, _) => |old, a, _| old ^ a,
        (Atomic::MaskOr, _) => |old, mask, bits| old & !mask | bits,
        (Atomic::Add, _) => |old, a, _| old.wrapping_add(a),
        (Atomic::Sub, _) => |old, a, _| old.wrapping_sub(a),
        (Atomic::SubRev, _) => |old, a, _| a.wrapping_sub(old),
        (Atomic::SubSaturating, _) => |old, a, _| old.saturating_sub(a),
        (Atomic::SubIfEnough, _) => |old, a, _| old.checked_sub(a).unwrap_or(old),
        (Atomic::Increment, _) => |old, limit, _| if old >= limit { 0 } else { old + 1 },
        (Atomic::Decrement, _) => |old, limit, _| {
            if old == 0 || old > limit {
                limit
            } else {
                old - 1
            }
        },
        (Atomic::MinSigned, false) => |old, a, _| (old as i32).min(a as i32) as u64,
        (Atomic::MaxSigned, false) => |old, a, _| (old as i32).max(a as i32) as u64,
        (Atomic::MinSigned, true) => |old, a, _| (old as i64).min(a as i64) as u64,
        (Atomic::MaxSigned, true) => |old, a, _| (old as i64).max(a as i64) as u64,
        (Atomic::MinUnsigned, _) => |old, a, _| old.min(a),
        (Atomic::MaxUnsigned, _) => |old, a, _| old.max(a),
        (Atomic::FloatAdd, false) => |old, a, _| (single(old) + single(a)).to_bits().into(),
        (Atomic::FloatMin, false) => |old, a, _| lesser([old, a], |it| single(it).into()),
        (Atomic::FloatMax, false) => |old, a, _| lesser([old, a], |it| (-single(it)).into()),
        (Atomic::FloatAdd, true) => |old, a, _| (f64::from_bits(old) + f64::from_bits(a)).to_bits(),
        (Atomic::FloatMin, true) => |old, a, _| lesser([old, a], f64::from_bits),
        (Atomic::FloatMax, true) => |old, a, _| lesser([old, a], |it| -f64::from_bits(it)),
        (Atomic::HalfPairAdd, _) => |old, a, _| {
            each_half(old, a, |a, b| {
                Half(Half::from_bits(a.into()).0 + Half::from_bits(b.into()).0).to_bits() as u16
            })
        },
        (Atomic::BrainPairAdd, _) => |old, a, _| {
            each_half(old, a, |a, b| {
                (bf16::from_bits(a) + bf16::from_bits(b)).to_bits()
            })
        },
    }
}
