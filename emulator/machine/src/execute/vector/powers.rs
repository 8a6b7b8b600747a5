//! `exp2` and `log2` of singles, as arithmetic that vectorises and is the same on every host.
//!
//! Each sums a series in double precision, far enough that its rounding to a single is the exact
//! result's, unless that lies within a thousandth of a last place from a tie.

use std::f64::consts::{LN_2, LOG2_E};

/// The sum of each term times a rising power of `x`.
#[inline(always)]
fn series<const N: usize>(terms: [f64; N], x: f64) -> f64 {
    let mut sum = terms[N - 1];
    for power in (0..N - 1).rev() {
        sum = sum.mul_add(x, terms[power]);
    }
    sum
}

#[inline(always)]
pub(super) fn exp2(x: f32) -> f32 {
    const TERMS: [f64; 10] = {
        let (mut terms, mut power) = ([1.0; _], 1);
        while power < terms.len() {
            terms[power] = terms[power - 1] * LN_2 / power as f64;
            power += 1;
        }
        terms
    };
    /// Adding it leaves the nearest whole number in the low bits.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    let x = f64::from(x.clamp(-200.0, 200.0));
    let shifted = x + ROUNDER;
    let scale = f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52);
    (series(TERMS, x - (shifted - ROUNDER)) * scale) as f32
}

/// `x` is no denormal.
#[inline(always)]
pub(super) fn log2(x: f32) -> f32 {
    // Those of twice the inverse hyperbolic tangent, which gives the logarithm of (1 + s) / (1 - s).
    const TERMS: [f64; 7] = {
        let (mut terms, mut power) = ([0.0; _], 0);
        while power < terms.len() {
            terms[power] = 2.0 * LOG2_E / (2 * power + 1) as f64;
            power += 1;
        }
        terms
    };
    // The rest lies between the roots of a half and of two.
    let root = std::f32::consts::FRAC_1_SQRT_2.to_bits();
    let exponent = x.to_bits().wrapping_sub(root) as i32 >> 23;
    let rest = f64::from(f32::from_bits(
        x.to_bits().wrapping_sub((exponent << 23) as u32),
    ));
    let s = (rest - 1.0) / (rest + 1.0);
    let ordinary = series(TERMS, s * s).mul_add(s, exponent.into()) as f32;
    let special = if x == 0.0 {
        f32::NEG_INFINITY
    } else {
        f32::NAN
    };
    let of_positive = if x == f32::INFINITY { x } else { ordinary };
    if x > 0.0 { of_positive } else { special }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether `result` is the rounding of something very near to `exact`.
    fn is_rounded(result: f32, exact: f64) -> bool {
        let nearby = [1.0 - 6e-11, 1.0 + 6e-11].map(|factor| (exact * factor) as f32);
        nearby.map(f32::to_bits).contains(&result.to_bits()) || result.is_nan() && exact.is_nan()
    }

    #[test]
    fn both_round_what_the_host_computes_in_double_precision() {
        let edges = [
            0.0,
            1.0,
            0.5,
            126.0,
            128.0,
            150.0,
            f32::MAX,
            f32::INFINITY,
            f32::NAN,
        ];
        let edges = edges
            .into_iter()
            .flat_map(|it| [it, it.next_up(), it.next_down(), -it]);
        for x in (0..=u32::MAX)
            .step_by(4099)
            .map(f32::from_bits)
            .chain(edges)
        {
            assert!(is_rounded(exp2(x), f64::from(x).exp2()), "{x}");
            assert!(
                x.is_subnormal() || is_rounded(log2(x), f64::from(x).log2()),
                "{x}"
            );
        }
    }
}
