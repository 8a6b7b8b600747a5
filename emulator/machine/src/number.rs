//! The number formats that Rust lacks: the floats of sixteen bits or fewer.

use hipsan_abi::gpus::Fp8Encoding;

/// A half-precision float, held as a double so that one rounding at the end is the only one.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Half(pub(crate) f64);

impl Half {
    // These have no branches, so that loops over them vectorise.

    #[inline(always)]
    pub(crate) fn widen(bits: u32) -> f32 {
        let magnitude = bits & 0x7fff;
        let widened = match magnitude {
            ..0x400 => (magnitude as i32 as f32 * (1.0 / (1 << 24) as f32)).to_bits(),
            0x400..0x7c00 => (magnitude << 13) + (112 << 23),
            // A NaN comes out quiet.
            _ => magnitude << 13 | 0x7f80_0000 | u32::from(magnitude > 0x7c00) << 22,
        };
        f32::from_bits(widened | (bits & 0x8000) << 16)
    }

    #[inline(always)]
    pub(crate) fn from_bits(bits: u32) -> Self {
        Self(Self::widen(bits).into())
    }

    #[inline(always)]
    pub(crate) fn to_bits(self) -> u32 {
        let magnitude = if self.0.abs() < 65536.0 {
            self.0.abs()
        } else {
            65536.0
        };
        let exponent = (magnitude.to_bits() >> 52).max(1023 - 14);
        // The sum's last place is the half's, so the host does the rounding.
        let places = (magnitude + f64::from_bits((exponent + 42) << 52)).to_bits();
        let bits =
            ((exponent - (1023 - 14)) << 10).wrapping_add(places) | self.0.to_bits() >> 48 & 0x8000;
        if self.0.is_nan() { 0x7e00 } else { bits as u32 }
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

/// A float format of at most sixteen bits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SmallFloat {
    exponent_bits: i32,
    fraction_bits: i32,
    reserved: Reserved,
}

/// The bit patterns that are no finite number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reserved {
    None,
    /// It is NaN, and the exponent's bias is one more than usual.
    NegativeZero,
    /// It is NaN, with either sign.
    AllOnes,
    /// Infinities and NaNs, as in IEEE 754.
    HighestExponent,
}

/// How a number that a format lacks becomes one that it has.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rounding {
    /// Random bits that are added below the last place, and then cut off. Without: to nearest.
    pub(crate) noise: Option<u32>,
    /// What is too large becomes the largest number. In eight bits, so does infinity.
    pub(crate) saturates: bool,
}

impl SmallFloat {
    pub(crate) const HALF: Self = Self {
        exponent_bits: 5,
        fraction_bits: 10,
        reserved: Reserved::HighestExponent,
    };
    /// bfloat16.
    pub(crate) const BRAIN: Self = Self {
        exponent_bits: 8,
        fraction_bits: 7,
        ..Self::HALF
    };

    /// `fp8` (E4M3), `bf8` (E5M2), `fp6` (E2M3), `bf6` (E3M2) or `fp4` (E2M1). `encoding` matters to
    /// the first two.
    pub(crate) fn named(name: &str, encoding: Fp8Encoding) -> Option<Self> {
        let (exponent_bits, fraction_bits, reserved) = match (name, encoding) {
            ("fp8", Fp8Encoding::Fnuz) => (4, 3, Reserved::NegativeZero),
            ("bf8", Fp8Encoding::Fnuz) => (5, 2, Reserved::NegativeZero),
            ("fp8", Fp8Encoding::Ocp) => (4, 3, Reserved::AllOnes),
            ("bf8", Fp8Encoding::Ocp) => (5, 2, Reserved::HighestExponent),
            ("fp6", _) => (2, 3, Reserved::None),
            ("bf6", _) => (3, 2, Reserved::None),
            ("fp4", _) => (2, 1, Reserved::None),
            _ => return None,
        };
        Some(Self {
            exponent_bits,
            fraction_bits,
            reserved,
        })
    }

    /// In bits.
    pub(crate) fn width(self) -> usize {
        (1 + self.exponent_bits + self.fraction_bits) as usize
    }

    fn sign_bit(self) -> i32 {
        1 << (self.width() - 1)
    }

    fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - i32::from(self.reserved != Reserved::NegativeZero)
    }

    /// The bits of the largest finite number.
    fn largest(self) -> i32 {
        match self.reserved {
            Reserved::None | Reserved::NegativeZero => self.sign_bit() - 1,
            Reserved::AllOnes => self.sign_bit() - 2,
            Reserved::HighestExponent => self.sign_bit() - 1 - (1 << self.fraction_bits),
        }
    }

    /// Ignores the bits above its width.
    pub(crate) fn decode(self, bits: impl Into<u32>) -> f32 {
        let bits = bits.into() as i32;
        let (is_negative, unsigned) = (bits & self.sign_bit() != 0, bits & (self.sign_bit() - 1));
        let exponent = unsigned >> self.fraction_bits;
        let fraction = unsigned & ((1 << self.fraction_bits) - 1);
        let significand = fraction + (exponent.min(1) << self.fraction_bits);
        let unit = power_of_two(exponent.max(1) - self.bias() - self.fraction_bits);
        let magnitude = match self.reserved {
            Reserved::NegativeZero if is_negative && unsigned == 0 => f32::NAN,
            _ if unsigned <= self.largest() => (f64::from(significand) * unit) as f32,
            _ if fraction == 0 => f32::INFINITY,
            _ => f32::NAN,
        };
        if is_negative { -magnitude } else { magnitude }
    }

    /// Unless it saturates, what is too large becomes infinite, or else NaN. A format that has
    /// neither always saturates, and makes zero of NaN.
    pub(crate) fn encode(self, value: f64, rounding: Rounding) -> u32 {
        let exponent = ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023 + self.bias()).max(1);
        let exact = ldexp(value.abs(), self.fraction_bits + self.bias() - exponent);
        let significand = match rounding.noise {
            // As many bits count as a single has to lose.
            Some(noise) => {
                let lost = 23 - self.fraction_bits;
                (exact + f64::from(noise >> (32 - lost)) * power_of_two(-lost)).floor()
            }
            None => exact.round_ties_even(),
        };
        let bits = ((exponent - 1) << self.fraction_bits).saturating_add(significand as i32);
        let (sign, beyond) = (self.sign_bit(), self.largest() + 1);
        let saturates = rounding.saturates && (value.is_finite() || self.width() == 8);
        let unsigned = match self.reserved {
            Reserved::None if value.is_nan() => return 0,
            Reserved::NegativeZero if bits == 0 => return 0,
            Reserved::HighestExponent if value.is_nan() => beyond | 1 << (self.fraction_bits - 1),
            _ if value.is_nan() => beyond,
            _ if saturates || self.reserved == Reserved::None => bits.min(self.largest()),
            _ => bits.min(beyond),
        };
        (unsigned | if value.is_sign_negative() { sign } else { 0 }) as u32
    }
}

/// The step from one of `v_prng_b32`'s numbers to the next.
pub(crate) fn next_random(state: u32) -> u32 {
    state << 1 ^ if state >> 31 == 0 { 0 } else { 197 }
}

#[cfg(test)]
mod tests {
    use half::f16;

    use super::*;

    #[test]
    fn halves_widen_exactly_and_round_once_to_even() {
        for bits in 0..=u16::MAX {
            let (expected, own) = (f16::from_bits(bits), u32::from(bits));
            assert_eq!(Half::widen(own).to_bits(), expected.to_f32().to_bits());
            if expected.is_finite() {
                let value = expected.to_f64();
                let next = f16::from_bits(bits + 1).to_f64().clamp(-65536.0, 65536.0);
                let tie = value.midpoint(next).to_bits();
                let rounded = [value.to_bits(), tie - 1, tie, tie + 1]
                    .map(|it| Half(f64::from_bits(it)).to_bits());
                assert_eq!(rounded, [own, own, own + own % 2, own + 1]);
            }
        }
        let extremes = [1e300, f64::NEG_INFINITY, -1e-300, -f64::NAN];
        assert_eq!(
            extremes.map(|it| Half(it).to_bits()),
            [0x7c00, 0xfc00, 0x8000, 0x7e00]
        );
    }

    #[test]
    fn small_floats_have_their_ranges_and_encode_what_they_decode() {
        use Fp8Encoding::{Fnuz, Ocp};
        for (name, encoding, smallest, largest) in [
            ("fp8", Fnuz, -10, 240.0),
            ("bf8", Fnuz, -17, 57344.0),
            ("fp8", Ocp, -9, 448.0),
            ("bf8", Ocp, -16, 57344.0),
            ("fp6", Ocp, -3, 7.5),
            ("bf6", Ocp, -4, 28.0),
            ("fp4", Ocp, -1, 6.0),
        ] {
            let format = SmallFloat::named(name, encoding).unwrap();
            let all = (0..=u8::MAX >> (8 - format.width())).map(|bits| (bits, format.decode(bits)));
            let finite = all.clone().map(|it| it.1).filter(|it| it.is_finite());
            assert_eq!(finite.fold(0.0, f32::max), largest, "{name}");
            assert_eq!(format.decode(1u8), 2f32.powi(smallest), "{name}");
            for (bits, value) in all.filter(|it| !it.1.is_nan()) {
                let encoded = format.encode(value.into(), Rounding::default());
                assert_eq!(encoded, bits.into(), "{name}");
            }
        }
    }

    #[test]
    fn sixteen_bits_are_rounded_as_the_half_crate_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            // Many are ties.
            let value = f32::from_bits(random.u32(..) << random.u32(..16));
            let encode = |format: SmallFloat| format.encode(value.into(), Rounding::default());
            if !value.is_nan() {
                let (half, brain) = (f16::from_f32(value), half::bf16::from_f32(value));
                assert_eq!(encode(SmallFloat::HALF), half.to_bits().into());
                assert_eq!(encode(SmallFloat::BRAIN), brain.to_bits().into());
                assert_eq!(SmallFloat::HALF.decode(half.to_bits()), half.to_f32());
                assert_eq!(SmallFloat::BRAIN.decode(brain.to_bits()), brain.to_f32());
            }
        }
    }
}
