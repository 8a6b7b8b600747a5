//! Vector floating-point arithmetic in half, single and double precision.
//!
//! The approximate instructions (`rcp`, `rsq`, `sqrt`, `exp`, `log`, `sin`, `cos`) give the
//! rounded exact result, which is within the error that hardware allows itself.

use std::f64::consts::TAU;

use super::division;
use super::operation::{Operation, binary, rare_binary, rare_ternary, rare_unary, ternary, unary};
use crate::isa::value::Half;

pub(super) fn operation(name: &str) -> Option<Operation> {
    match name.rsplit_once('_')? {
        (name, "f16") => half(name),
        (name, "f32") => single(name).or_else(|| division::single::operation(name)),
        (name, "f64") => double(name).or_else(|| division::double::operation(name)),
        _ => None,
    }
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

#[inline(always)]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// `value` times two to the `exponent`, rounded once.
pub(super) fn ldexp(value: f64, exponent: i32) -> f64 {
    let (mantissa, own) = frexp(value);
    let total = own.saturating_add(exponent).clamp(-1100, 1100);
    mantissa * power_of_two(total / 2) * power_of_two(total - total / 2)
}

/// A mantissa from 0.5 up to 1, and its exponent. Zero, infinity and NaN have exponent 0.
fn frexp(value: f64) -> (f64, i32) {
    if value == 0.0 || !value.is_finite() {
        return (value, 0);
    }
    let (normal, bias) = if value.is_subnormal() {
        (value * power_of_two(64), 1086)
    } else {
        (value, 1022)
    };
    let bits = normal.to_bits();
    (
        f64::from_bits(bits & !(0x7ff << 52) | 1022 << 52),
        (bits >> 52 & 0x7ff) as i32 - bias,
    )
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

fn single(name: &str) -> Option<Operation> {
    use order32::{max, median, min};
    Some(match name {
        "add" => binary(|a: f32, b: f32| a + b),
        "sub" => binary(|a: f32, b: f32| a - b),
        "subrev" => binary(|a: f32, b: f32| b - a),
        "mul" => binary(|a: f32, b: f32| a * b),
        "fma" => ternary(f32::mul_add),
        "mad" => ternary(|a: f32, b: f32, c: f32| flush(flush(flush(a) * flush(b)) + flush(c))),
        "mul_legacy" => rare_binary(legacy_product),
        "mad_legacy" => rare_ternary(|a: f32, b: f32, c: f32| {
            flush(flush(legacy_product(flush(a), flush(b))) + flush(c))
        }),
        "fma_dx9_zero" => rare_ternary(|a: f32, b: f32, c: f32| {
            if a == 0.0 || b == 0.0 {
                c
            } else {
                a.mul_add(b, c)
            }
        }),
        "min" => binary(min),
        "max" => binary(max),
        "min3" => ternary(|a, b, c| min(min(a, b), c)),
        "max3" => ternary(|a, b, c| max(max(a, b), c)),
        "med3" => ternary(median),
        "minmax" => ternary(|a, b, c| max(min(a, b), c)),
        "maxmin" => ternary(|a, b, c| min(max(a, b), c)),
        "floor" => unary(f32::floor),
        "ceil" => unary(f32::ceil),
        "trunc" => unary(f32::trunc),
        "rndne" => unary(f32::round_ties_even),
        "fract" => rare_unary(|a: f32| fract(a.into(), 1f32.next_down().into()) as f32),
        "rcp" => unary(|a: f32| flush(1.0 / flush(a))),
        "sqrt" => unary(|a: f32| flush(a).sqrt()),
        "rsq" => unary(|a: f32| (1.0 / f64::from(flush(a)).sqrt()) as f32),
        "exp" => rare_unary(|a: f32| flush(a.exp2())),
        "log" => rare_unary(|a: f32| flush(a).log2()),
        "sin" => rare_unary(|a: f32| sine_of_turns(a.into()) as f32),
        "cos" => rare_unary(|a: f32| cosine_of_turns(a.into()) as f32),
        "ldexp" => {
            binary(|a: f32, by: i32| (f64::from(a) * power_of_two(by.clamp(-400, 400))) as f32)
        }
        "frexp_mant" => rare_unary(|a: f32| frexp(a.into()).0 as f32),
        "frexp_exp_i32" => rare_unary(|a: f32| frexp(a.into()).1),
        _ => return None,
    })
}

fn double(name: &str) -> Option<Operation> {
    Some(match name {
        "add" => binary(|a: f64, b: f64| a + b),
        "mul" => binary(|a: f64, b: f64| a * b),
        "fma" => ternary(f64::mul_add),
        "min" => binary(order64::min),
        "max" => binary(order64::max),
        "floor" => unary(f64::floor),
        "ceil" => unary(f64::ceil),
        "trunc" => unary(f64::trunc),
        "rndne" => unary(f64::round_ties_even),
        "fract" => rare_unary(|a: f64| fract(a, 1f64.next_down())),
        "rcp" => unary(|a: f64| 1.0 / a),
        "sqrt" => unary(f64::sqrt),
        "rsq" => unary(|a: f64| 1.0 / a.sqrt()),
        "ldexp" => rare_binary(ldexp),
        "frexp_mant" => rare_unary(|a: f64| frexp(a).0),
        "frexp_exp_i32" => rare_unary(|a: f64| frexp(a).1),
        "trig_preop" => rare_binary(segment_of_two_over_pi),
        _ => return None,
    })
}

fn half(name: &str) -> Option<Operation> {
    use order64::{max, median, min};
    let one = |compute: fn(f64) -> f64| unary(move |a: Half| Half(compute(a.0)));
    let two =
        |compute: fn(f64, f64) -> f64| binary(move |a: Half, b: Half| Half(compute(a.0, b.0)));
    let three = |compute: fn(f64, f64, f64) -> f64| {
        ternary(move |a: Half, b: Half, c: Half| Half(compute(a.0, b.0, c.0)))
    };
    Some(match name {
        "add" => two(|a, b| a + b),
        "sub" => two(|a, b| a - b),
        "subrev" => two(|a, b| b - a),
        "mul" => two(|a, b| a * b),
        "fma" => three(|a, b, c| a * b + c),
        "mad" => three(|a, b, c| Half::from_bits(Half(a * b).to_bits()).0 + c),
        "min" => two(min),
        "max" => two(max),
        "min3" => three(|a, b, c| min(min(a, b), c)),
        "max3" => three(|a, b, c| max(max(a, b), c)),
        "med3" => three(median),
        "minmax" => three(|a, b, c| max(min(a, b), c)),
        "maxmin" => three(|a, b, c| min(max(a, b), c)),
        "floor" => one(f64::floor),
        "ceil" => one(f64::ceil),
        "trunc" => one(f64::trunc),
        "rndne" => one(f64::round_ties_even),
        "fract" => one(|a| fract(a, 1.0 - power_of_two(-11))),
        "rcp" => one(f64::recip),
        "sqrt" => one(f64::sqrt),
        "rsq" => one(|a| 1.0 / a.sqrt()),
        "exp" => one(f64::exp2),
        "log" => one(f64::log2),
        "sin" => one(sine_of_turns),
        "cos" => one(cosine_of_turns),
        "ldexp" => rare_binary(|a: Half, by: i16| Half(ldexp(a.0, by.into()))),
        "frexp_mant" => one(|a| frexp(a).0),
        "frexp_exp_i16" => rare_unary(|a: Half| frexp(a.0).1 as i16),
        "div_fixup" => three(division::double::fix_up),
        _ => return None,
    })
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
