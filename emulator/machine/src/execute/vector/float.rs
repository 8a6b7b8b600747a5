//! Vector floating-point arithmetic in half, single and double precision.
//!
//! The approximate instructions (`rcp`, `rsq`, `sqrt`, `exp`, `log`, `sin`, `cos`) give the
//! rounded exact result, which is within the error that hardware allows itself.

use std::f64::consts::TAU;

use super::operation::{
    Operation, Pure, binary, rare_binary, rare_ternary, rare_unary, ternary, unary, with_flag,
};
use super::{division, powers};
use crate::decode::{Float, Precision, Special};
use crate::execute::value::Value;
use crate::number::{Half, frexp, ldexp, power_of_two};

pub(super) fn operation(function: Float, precision: Precision) -> Operation {
    let exact = exact(function, precision);
    match precision {
        Precision::Half => half(function).unwrap_or_else(|| exact.rounded(|a: Half| a.0, Half)),
        Precision::Single => {
            single(function).unwrap_or_else(|| exact.rounded(|a: f32| a.into(), |a| a as f32))
        }
        Precision::Double => double(function).unwrap_or_else(|| exact.rounded(|a: f64| a, |a| a)),
    }
}

/// A computation in double precision, which is exact enough to be rounded once more.
#[derive(Clone, Copy)]
enum Exact {
    One(fn(f64) -> f64),
    Two(fn(f64, f64) -> f64),
    Three(fn(f64, f64, f64) -> f64),
}

impl Exact {
    fn rounded<T: Value>(
        self,
        widen: impl Fn(T) -> f64 + Pure,
        round: impl Fn(f64) -> T + Pure,
    ) -> Operation {
        match self {
            Self::One(compute) => unary(move |a| round(compute(widen(a)))),
            Self::Two(compute) => binary(move |a, b| round(compute(widen(a), widen(b)))),
            Self::Three(compute) => {
                ternary(move |a, b, c| round(compute(widen(a), widen(b), widen(c))))
            }
        }
    }
}

fn exact(function: Float, precision: Precision) -> Exact {
    use Exact::{One, Three, Two};
    use order64::{max, median, min};
    match function {
        Float::Add => Two(|a, b| a + b),
        Float::Sub => Two(|a, b| a - b),
        Float::SubRev => Two(|a, b| b - a),
        Float::Mul => Two(|a, b| a * b),
        Float::Fma => Three(|a, b, c| a * b + c),
        Float::Mad => Three(|a, b, c| Half::from_bits(Half(a * b).to_bits()).0 + c),
        Float::Min => Two(min),
        Float::Max => Two(max),
        Float::Min3 => Three(|a, b, c| min(min(a, b), c)),
        Float::Max3 => Three(|a, b, c| max(max(a, b), c)),
        Float::Med3 => Three(median),
        Float::MinMax => Three(|a, b, c| max(min(a, b), c)),
        Float::MaxMin => Three(|a, b, c| min(max(a, b), c)),
        Float::Minimum => Two(minimum),
        Float::Maximum => Two(maximum),
        Float::Minimum3 => Three(|a, b, c| minimum(minimum(a, b), c)),
        Float::Maximum3 => Three(|a, b, c| maximum(maximum(a, b), c)),
        Float::MinimumMaximum => Three(|a, b, c| maximum(minimum(a, b), c)),
        Float::MaximumMinimum => Three(|a, b, c| minimum(maximum(a, b), c)),
        Float::Floor => One(f64::floor),
        Float::Ceil => One(f64::ceil),
        Float::Trunc => One(f64::trunc),
        Float::RoundToEven => One(f64::round_ties_even),
        Float::Fract => One(match precision {
            Precision::Half => |a| fract(a, 1.0 - power_of_two(-11)),
            Precision::Single => |a| fract(a, 1f32.next_down().into()),
            Precision::Double => |a| fract(a, 1f64.next_down()),
        }),
        Float::Rcp => One(f64::recip),
        Float::Sqrt => One(f64::sqrt),
        Float::Rsq => One(|a| 1.0 / a.sqrt()),
        Float::Exp => One(f64::exp2),
        Float::Log => One(f64::log2),
        Float::Sin => One(sine_of_turns),
        Float::Cos => One(cosine_of_turns),
        Float::Mantissa => One(|a| frexp(a).0),
        Float::DivFixup => Three(division::double::fix_up),
    }
}

/// Those that are worth a loop of their own, or that [`exact`] would round otherwise.
fn single(function: Float) -> Option<Operation> {
    use order32::{max, median, min};
    Some(match function {
        Float::Add => binary(|a: f32, b: f32| a + b),
        Float::Sub => binary(|a: f32, b: f32| a - b),
        Float::SubRev => binary(|a: f32, b: f32| b - a),
        Float::Mul => binary(|a: f32, b: f32| a * b),
        Float::Fma => ternary(f32::mul_add),
        Float::Mad => ternary(mad),
        Float::Min => binary(min),
        Float::Max => binary(max),
        Float::Min3 => ternary(|a, b, c| min(min(a, b), c)),
        Float::Max3 => ternary(|a, b, c| max(max(a, b), c)),
        Float::Med3 => ternary(median),
        Float::MinMax => ternary(|a, b, c| max(min(a, b), c)),
        Float::MaxMin => ternary(|a, b, c| min(max(a, b), c)),
        Float::Floor => unary(f32::floor),
        Float::Ceil => unary(f32::ceil),
        Float::Trunc => unary(f32::trunc),
        Float::RoundToEven => unary(f32::round_ties_even),
        Float::Rcp => unary(|a: f32| flush(1.0 / flush(a))),
        Float::Sqrt => unary(|a: f32| flush(a).sqrt()),
        Float::Rsq => unary(|a: f32| (1.0 / f64::from(flush(a)).sqrt()) as f32),
        Float::Exp => unary(
            #[inline(always)]
            |a: f32| flush(powers::exp2(a)),
        ),
        Float::Log => unary(
            #[inline(always)]
            |a: f32| powers::log2(flush(a)),
        ),
        Float::DivFixup => ternary(division::single::fix_up),
        _ => return None,
    })
}

/// Likewise.
fn half(function: Float) -> Option<Operation> {
    Some(match function {
        Float::Add => binary(|a: Half, b: Half| Half(a.0 + b.0)),
        Float::Mul => binary(|a: Half, b: Half| Half(a.0 * b.0)),
        Float::Fma => ternary(|a: Half, b: Half, c: Half| Half(a.0 * b.0 + c.0)),
        _ => return None,
    })
}

/// Likewise.
fn double(function: Float) -> Option<Operation> {
    Some(match function {
        Float::Add => binary(|a: f64, b: f64| a + b),
        Float::Mul => binary(|a: f64, b: f64| a * b),
        Float::Fma => ternary(f64::mul_add),
        Float::Min => binary(order64::min),
        Float::Max => binary(order64::max),
        Float::Floor => unary(f64::floor),
        Float::Ceil => unary(f64::ceil),
        Float::Trunc => unary(f64::trunc),
        Float::RoundToEven => unary(f64::round_ties_even),
        Float::Rcp => unary(|a: f64| 1.0 / a),
        Float::Sqrt => unary(f64::sqrt),
        Float::Rsq => unary(|a: f64| 1.0 / a.sqrt()),
        Float::DivFixup => ternary(division::double::fix_up),
        _ => return None,
    })
}

pub(super) fn special(function: Special) -> Operation {
    match function {
        Special::MulLegacy => rare_binary(legacy_product),
        Special::MadLegacy => rare_ternary(|a: f32, b: f32, c: f32| {
            flush(flush(legacy_product(flush(a), flush(b))) + flush(c))
        }),
        Special::FmaLegacy => rare_ternary(|a: f32, b: f32, c: f32| {
            if a == 0.0 || b == 0.0 {
                c
            } else {
                a.mul_add(b, c)
            }
        }),
        Special::FmaToHalf => ternary(|a: f32, b: f32, c: f32| Half(a.mul_add(b, c).into())),
        Special::Ldexp16 => rare_binary(|a: Half, by: i16| Half(ldexp(a.0, by.into()))),
        Special::Ldexp32 => {
            binary(|a: f32, by: i32| (f64::from(a) * power_of_two(by.clamp(-400, 400))) as f32)
        }
        Special::Ldexp64 => rare_binary(ldexp),
        Special::Exponent16 => rare_unary(|a: Half| frexp(a.0).1 as i16),
        Special::Exponent32 => rare_unary(|a: f32| frexp(a.into()).1),
        Special::Exponent64 => rare_unary(|a: f64| frexp(a).1),
        Special::DivScale32 => ternary(division::single::scale),
        Special::DivScale64 => ternary(division::double::scale),
        Special::DivFmas32 => with_flag(division::single::last_step),
        Special::DivFmas64 => with_flag(division::double::last_step),
        Special::TwoOverPi => rare_binary(segment_of_two_over_pi),
        Special::CubeFace => rare_ternary(|x, y, z| cube_map(x, y, z)[0]),
        Special::CubeS => rare_ternary(|x, y, z| cube_map(x, y, z)[1]),
        Special::CubeT => rare_ternary(|x, y, z| cube_map(x, y, z)[2]),
        Special::CubeMajorAxis => rare_ternary(|x, y, z| cube_map(x, y, z)[3]),
    }
}

/// The face of a cube that a direction points at, the two coordinates on it, and twice the
/// component that chose it.
fn cube_map(x: f32, y: f32, z: f32) -> [f32; 4] {
    let (axis, major, [positive, negative]) = if z.abs() >= x.abs() && z.abs() >= y.abs() {
        (2.0, z, [[x, -y], [-x, -y]])
    } else if y.abs() >= x.abs() {
        (1.0, y, [[x, z], [x, -z]])
    } else {
        (0.0, x, [[-z, -y], [z, -y]])
    };
    let [s, t] = if major < 0.0 { negative } else { positive };
    [2.0 * axis + f32::from(major < 0.0), s, t, 2.0 * major]
}

/// `min` and `max` as hardware has them: a NaN loses to a number, and -0 is less than +0.
macro_rules! ordering {
    ($module:ident, $float:ty) => {
        mod $module {
            #[inline(always)]
            pub(super) fn min(a: $float, b: $float) -> $float {
                if b.is_nan() | (a < b) | ((a == b) & a.is_sign_negative()) {
                    a
                } else {
                    b
                }
            }

            #[inline(always)]
            pub(super) fn max(a: $float, b: $float) -> $float {
                if b.is_nan() | (a > b) | ((a == b) & b.is_sign_negative()) {
                    a
                } else {
                    b
                }
            }

            #[inline(always)]
            pub(super) fn median(a: $float, b: $float, c: $float) -> $float {
                if a.is_nan() | b.is_nan() | c.is_nan() {
                    min(min(a, b), c)
                } else {
                    max(min(a, b), min(max(a, b), c))
                }
            }
        }
    };
}
ordering!(order32, f32);
ordering!(order64, f64);

/// Unlike `min`, it lets a NaN through.
fn minimum(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() {
        f64::NAN
    } else {
        order64::min(a, b)
    }
}

fn maximum(a: f64, b: f64) -> f64 {
    -minimum(-a, -b)
}

/// The fractional part, which never rounds up to 1: `limit` is the type's last value below it.
fn fract(value: f64, limit: f64) -> f64 {
    let fraction = value - value.floor();
    if fraction > limit { limit } else { fraction }
}

/// The sine of a number of whole turns, exactly zero at each half turn.
fn sine_of_turns(turns: f64) -> f64 {
    let reduced = turns - turns.round_ties_even();
    let folded = if reduced.abs() > 0.25 {
        0.5f64.copysign(reduced) - reduced
    } else {
        reduced
    };
    if turns == 0.0 {
        turns
    } else {
        (folded * TAU).sin()
    }
}

fn cosine_of_turns(turns: f64) -> f64 {
    ((0.25 - (turns - turns.round_ties_even()).abs()) * TAU).sin()
}

/// The single-precision approximations and `mad` take and give no denormals, in any mode.
#[inline(always)]
fn flush(value: f32) -> f32 {
    if value.abs() < f32::MIN_POSITIVE {
        0f32.copysign(value)
    } else {
        value
    }
}

fn legacy_product(a: f32, b: f32) -> f32 {
    if a == 0.0 || b == 0.0 { 0.0 } else { a * b }
}

#[inline(always)]
fn mad(a: f32, b: f32, c: f32) -> f32 {
    flush(flush(flush(a) * flush(b)) + flush(c))
}

/// The first 1216 bits of the fraction of 2/π.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9_836e_4e44_1529,
    0xfc27_57d1_f534_ddc0,
    0xdb62_9599_3c43_9041,
    0xfe51_63ab_debb_c561,
    0xb724_6e3a_424d_d2e0,
    0x0649_2eea_09d1_921c,
    0xfe1d_eb1c_b129_a73e,
    0xe882_35f5_2ebb_4484,
    0xe99c_7026_b45f_7e41,
    0x3991_d639_8353_39f4,
    0x9c84_5f8b_bdf9_283b,
    0x1ff8_97ff_de05_980f,
    0xef2f_118b_5a0a_6d1f,
    0x6d36_7ecf_27cb_09b7,
    0x4f46_3f66_9e5f_ea2d,
    0x7527_bac7_ebe5_f17b,
    0x3d07_39f7_8a52_92ea,
    0x6bfb_5fb1_1f8d_5d08,
    0x5603_3046_fc7b_6bab,
];

/// 53 bits of 2/π for reducing `angle`: segment number `index`, counted from the first bit that
/// matters at the angle's magnitude.
fn segment_of_two_over_pi(angle: f64, index: u32) -> f64 {
    let exponent = (angle.to_bits() >> 52 & 0x7ff) as usize;
    let first = (index as usize & 31) * 53 + exponent.saturating_sub(1077);
    let word = |index: usize| u128::from(TWO_OVER_PI.get(index).copied().unwrap_or(0));
    let window = (word(first / 64) << 64 | word(first / 64 + 1)) << (first % 64);
    let scale = -53 - first as i32 + if exponent >= 1968 { 128 } else { 0 };
    ldexp((window >> (128 - 53)) as f64, scale)
}
