//! The three helpers around the compiler's Newton iteration for a correctly rounded division.
//!
//! `div_scale` moves the operands away from the ends of the exponent range and flags lanes whose
//! quotient is then off by a power of two. `div_fmas` undoes that in the last step. `div_fixup`
//! supplies the sign and the special cases.

macro_rules! division {
    ($module:ident, $float:ty, scale: $scale:expr, near_overflow: $near_overflow:expr) => {
        pub(super) mod $module {
            const FRACTION_BITS: i32 = <$float>::MANTISSA_DIGITS as i32 - 1;
            const BIAS: i32 = <$float>::MAX_EXP - 1;
            const UP: $float = (1u128 << ($scale - 1)) as $float * 2.0;
            const DOWN: $float = 1.0 / UP;
            const SMALLEST: $float = <$float>::from_bits(1);

            #[inline(always)]
            fn exponent(value: $float) -> i32 {
                (value.abs().to_bits() >> FRACTION_BITS) as i32
            }

            /// `value` is the denominator or the numerator, whichever is to be scaled.
            #[inline(always)]
            pub(in crate::execute::vector) fn scale(
                value: $float,
                denominator: $float,
                numerator: $float,
            ) -> ($float, bool) {
                let only = |operand: $float, factor: $float| {
                    if value == operand {
                        value * factor
                    } else {
                        value
                    }
                };
                let tiny_reciprocal = denominator.abs() > 1.0 / <$float>::MIN_POSITIVE;
                let tiny_quotient = (numerator / denominator).abs() < <$float>::MIN_POSITIVE;
                if numerator == 0.0 || denominator == 0.0 {
                    (<$float>::NAN, false)
                } else if exponent(numerator) - exponent(denominator) >= $near_overflow {
                    (only(denominator, UP), true)
                } else if exponent(denominator) == 0 {
                    (value * UP, false)
                } else if tiny_reciprocal && tiny_quotient {
                    (only(denominator, DOWN), true)
                } else if tiny_reciprocal {
                    (value * DOWN, false)
                } else if tiny_quotient {
                    (only(numerator, UP), true)
                } else if exponent(numerator) <= FRACTION_BITS + 1 {
                    (value * UP, false)
                } else {
                    (value, false)
                }
            }

            #[inline(always)]
            pub(in crate::execute::vector) fn last_step(
                a: $float,
                b: $float,
                quotient: $float,
                scaled: bool,
            ) -> $float {
                let sum = a.mul_add(b, quotient);
                if !scaled {
                    return sum;
                }
                if exponent(quotient) > BIAS {
                    return sum * UP;
                }
                // A denormal result is rounded twice here and once in hardware. That differs only
                // where the first rounding made a tie, which the error of that rounding breaks.
                let result = sum * DOWN;
                let (lost, error) = (sum - result * UP, a.mul_add(b, quotient - sum));
                let false_tie = lost.abs() == SMALLEST * UP / 2.0
                    && error != 0.0
                    && (error > 0.0) == (lost > 0.0);
                if false_tie {
                    result + SMALLEST.copysign(lost)
                } else {
                    result
                }
            }

            #[inline(always)]
            pub(in crate::execute::vector) fn fix_up(
                quotient: $float,
                denominator: $float,
                numerator: $float,
            ) -> $float {
                let ordinary = |value: $float| value.is_finite() & (value != 0.0);
                let magnitude = if !(ordinary(numerator) & ordinary(denominator)) {
                    (numerator / denominator).abs()
                } else if exponent(numerator) - exponent(denominator) < -(BIAS + FRACTION_BITS) {
                    0.0
                } else if quotient.is_nan() {
                    <$float>::INFINITY
                } else {
                    quotient.abs()
                };
                if numerator.is_sign_negative() == denominator.is_sign_negative() {
                    magnitude
                } else {
                    -magnitude
                }
            }
        }
    };
}

division!(single, f32, scale: 64, near_overflow: 96);
division!(double, f64, scale: 128, near_overflow: 768);
