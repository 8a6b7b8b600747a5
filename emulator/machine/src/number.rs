//! The number formats that Rust lacks: halves and the floats of eight bits.

use half::f16;
use hipsan_abi::gpus::Fp8Encoding;

/// A half-precision float, held as a double so that one rounding at the end is the only one.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Half(pub(crate) f64);

impl Half {
    pub(crate) fn from_bits(bits: u32) -> Self {
        Self(f16::from_bits(bits as u16).to_f32_const().into())
    }

    pub(crate) fn to_bits(self) -> u32 {
        if self.0.is_nan() {
            return 0x7e00;
        }
        // Rounding to odd on the way keeps the second rounding from breaking a false tie.
        let mut single = self.0 as f32;
        if f64::from(single) != self.0 && single.to_bits() & 1 == 0 {
            single = if f64::from(single) < self.0 {
                single.next_up()
            } else {
                single.next_down()
            };
        }
        f16::from_f32_const(single).to_bits().into()
    }
}

#[inline(always)]
pub(crate) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// `value` times two to the `exponent`, rounded once.
pub(crate) fn ldexp(value: f64, exponent: i32) -> f64 {
    let (mantissa, own) = frexp(value);
    let total = own.saturating_add(exponent).clamp(-1100, 1100);
    mantissa * power_of_two(total / 2) * power_of_two(total - total / 2)
}

/// A mantissa from 0.5 up to 1, and its exponent. Zero, infinity and NaN have exponent 0.
pub(crate) fn frexp(value: f64) -> (f64, i32) {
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

/// Element `index` of the `width`-bit integers in `word`.
pub(crate) fn integer_element(word: u32, index: usize, width: usize, signed: bool) -> i64 {
    let top = word << (32 - width * (index + 1));
    if signed {
        (top as i32 >> (32 - width)).into()
    } else {
        (top >> (32 - width)).into()
    }
}

/// A float format of eight bits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fp8 {
    fraction_bits: i32,
    encoding: Fp8Encoding,
}

impl Fp8 {
    /// `fp8` has three bits of fraction, and `bf8` two.
    pub(crate) fn named(name: &str, encoding: Fp8Encoding) -> Option<Self> {
        let fraction_bits = match name {
            "fp8" => 3,
            "bf8" => 2,
            _ => return None,
        };
        Some(Self {
            fraction_bits,
            encoding,
        })
    }

    fn bias(self) -> i32 {
        (0x40 >> self.fraction_bits) - i32::from(self.encoding == Fp8Encoding::Ocp)
    }

    /// The lowest bits that are no finite number, or 0x80 if all with a clear sign are.
    fn limit(self) -> i32 {
        match (self.encoding, self.fraction_bits) {
            (Fp8Encoding::Fnuz, _) => 0x80,
            (Fp8Encoding::Ocp, 3) => 0x7f,
            (Fp8Encoding::Ocp, _) => 0x7c,
        }
    }

    pub(crate) fn decode(self, bits: u8) -> f32 {
        let unsigned = i32::from(bits & 0x7f);
        let exponent = unsigned >> self.fraction_bits;
        let fraction = unsigned & ((1 << self.fraction_bits) - 1);
        let significand = fraction + (exponent.min(1) << self.fraction_bits);
        let scale = exponent.max(1) - self.bias() - self.fraction_bits;
        let magnitude = match self.encoding {
            Fp8Encoding::Fnuz if bits == 0x80 => f32::NAN,
            _ if unsigned < self.limit() => ldexp(significand.into(), scale) as f32,
            _ if fraction == 0 => f32::INFINITY,
            _ => f32::NAN,
        };
        if bits < 0x80 { magnitude } else { -magnitude }
    }

    /// Rounds to nearest. What is too large becomes infinite, or NaN where there is no infinity.
    pub(crate) fn encode(self, value: f32) -> u8 {
        let exponent = ((value.to_bits() >> 23 & 0xff) as i32 - 127 + self.bias()).max(1);
        let scale = self.fraction_bits + self.bias() - exponent;
        let significand = ldexp(value.abs().into(), scale).round_ties_even();
        let bits = ((exponent - 1) << self.fraction_bits).saturating_add(significand as i32);
        let sign = u8::from(value.is_sign_negative()) << 7;
        match self.encoding {
            Fp8Encoding::Fnuz if bits == 0 => 0,
            Fp8Encoding::Ocp if value.is_nan() => 0x7f | sign,
            _ => bits.min(self.limit()) as u8 | sign,
        }
    }
}
