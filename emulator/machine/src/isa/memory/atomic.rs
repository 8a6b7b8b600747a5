//! The read-modify-write operations, for every kind of memory.

use half::bf16;

use crate::isa::value::Half;

/// Gives the new value from the old one and the instruction's two data operands. A 32-bit
/// operation gets zero-extended arguments, and the upper half of its result is dropped.
pub(crate) type Change = fn(u64, u64, u64) -> u64;

fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

fn each_half(a: u64, b: u64, operation: fn(u16, u16) -> u16) -> u64 {
    let half = |shift: u32| u64::from(operation((a >> shift) as u16, (b >> shift) as u16)) << shift;
    half(0) | half(16)
}

/// How the bits of the new value depend on those of the old.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Replace,
    And,
    Or,
    Xor,
    /// Has the index of the operand that is compared. The other one is stored.
    CompareAndSwap(usize),
    Compute,
}

pub(super) fn effect(name: &str) -> Effect {
    match name.split('_').next().unwrap_or(name) {
        "swap" | "wrxchg" | "storexchg" => Effect::Replace,
        "and" => Effect::And,
        "or" => Effect::Or,
        "xor" => Effect::Xor,
        "cmpst" => Effect::CompareAndSwap(0),
        "cmpswap" | "cmpstore" => Effect::CompareAndSwap(1),
        _ => Effect::Compute,
    }
}

/// `name` is what follows `atomic_` or `ds_`, in either architecture's spelling: `smin_x2`,
/// `min_i64`. `wide` says whether the operands have 64 bits.
pub(super) fn change(name: &str, wide: bool) -> Option<Change> {
    let name = name.strip_suffix("_x2").unwrap_or(name);
    let (operation, class) = match name.rsplit_once('_') {
        Some((operation, suffix)) => (
            operation,
            suffix.trim_end_matches(|c: char| c.is_ascii_digit()),
        ),
        None => (name, "u"),
    };
    Some(match (operation, class, wide) {
        ("add", "f", false) => |old, a, _| (single(old) + single(a)).to_bits().into(),
        ("min", "f", false) => |old, a, _| single(old).min(single(a)).to_bits().into(),
        ("max", "f", false) => |old, a, _| single(old).max(single(a)).to_bits().into(),
        ("add", "f", true) => |old, a, _| (f64::from_bits(old) + f64::from_bits(a)).to_bits(),
        ("min", "f", true) => |old, a, _| f64::from_bits(old).min(f64::from_bits(a)).to_bits(),
        ("max", "f", true) => |old, a, _| f64::from_bits(old).max(f64::from_bits(a)).to_bits(),
        ("cmpswap", "f", false) => |old, new, expected| {
            if single(old) == single(expected) {
                new
            } else {
                old
            }
        },
        ("pk_add", "f", _) => |old, a, _| {
            each_half(old, a, |a, b| {
                Half(Half::from_bits(a.into()).0 + Half::from_bits(b.into()).0).to_bits() as u16
            })
        },
        ("pk_add", "bf", _) => |old, a, _| {
            each_half(old, a, |a, b| {
                (bf16::from_bits(a) + bf16::from_bits(b)).to_bits()
            })
        },
        (_, "f" | "bf", _) => return None,
        ("smin", _, false) | ("min", "i", false) => |old, a, _| (old as i32).min(a as i32) as u64,
        ("smax", _, false) | ("max", "i", false) => |old, a, _| (old as i32).max(a as i32) as u64,
        ("smin", _, true) | ("min", "i", true) => |old, a, _| (old as i64).min(a as i64) as u64,
        ("smax", _, true) | ("max", "i", true) => |old, a, _| (old as i64).max(a as i64) as u64,
        ("umin" | "min", ..) => |old, a, _| old.min(a),
        ("umax" | "max", ..) => |old, a, _| old.max(a),
        ("add", ..) => |old, a, _| old.wrapping_add(a),
        ("sub", ..) => |old, a, _| old.wrapping_sub(a),
        ("rsub", ..) => |old, a, _| a.wrapping_sub(old),
        ("csub", ..) => |old, a, _| old.saturating_sub(a),
        ("and", ..) => |old, a, _| old & a,
        ("or", ..) => |old, a, _| old | a,
        ("xor", ..) => |old, a, _| old ^ a,
        ("mskor", ..) => |old, mask, bits| old & !mask | bits,
        ("inc", ..) => |old, limit, _| if old >= limit { 0 } else { old + 1 },
        ("dec", ..) => |old, limit, _| {
            if old == 0 || old > limit {
                limit
            } else {
                old - 1
            }
        },
        ("swap" | "wrxchg" | "storexchg", ..) => |_, new, _| new,
        ("cmpswap" | "cmpstore", ..) => {
            |old, new, expected| if old == expected { new } else { old }
        }
        ("cmpst", ..) => |old, expected, new| if old == expected { new } else { old },
        _ => return None,
    })
}
