//! gfx942's two 8-bit float formats. Neither has infinities or -0: that encoding is the one NaN.

use super::float::ldexp;

const NAN: u8 = 0x80;

#[derive(Clone, Copy)]
pub(super) struct Fp8 {
    fraction_bits: i32,
    bias: i32,
}

impl Fp8 {
    pub(super) fn named(name: &str) -> Option<Self> {
        match name {
            "fp8" => Some(Self {
                fraction_bits: 3,
                bias: 8,
            }),
            "bf8" => Some(Self {
                fraction_bits: 2,
                bias: 16,
            }),
            _ => None,
        }
    }

    pub(super) fn decode(self, bits: u8) -> f32 {
        let exponent = i32::from(bits & 0x7f) >> self.fraction_bits;
        let fraction = i32::from(bits) & ((1 << self.fraction_bits) - 1);
        let significand = fraction + (exponent.min(1) << self.fraction_bits);
        let magnitude = ldexp(
            significand.into(),
            exponent.max(1) - self.bias - self.fraction_bits,
        ) as f32;
        match bits {
            NAN => f32::NAN,
            0..NAN => magnitude,
            _ => -magnitude,
        }
    }

    /// Rounds to nearest. What is too large becomes NaN.
    pub(super) fn encode(self, value: f32) -> u8 {
        let exponent = ((value.to_bits() >> 23 & 0xff) as i32 - 127 + self.bias).max(1);
        let significand = ldexp(
            value.abs().into(),
            self.fraction_bits + self.bias - exponent,
        )
        .round_ties_even();
        match ((exponent - 1) << self.fraction_bits).saturating_add(significand as i32) {
            0 => 0,
            bits @ 1..0x80 => bits as u8 | if value < 0.0 { 0x80 } else { 0 },
            _ => NAN,
        }
    }
}
