//! The Rust types of operands and results, shared by scalar and vector instructions.
//!
//! A computation is a closure such as `|a: u32, b: u32| a.overflowing_add(b)`. Its types say how the
//! registers are read and written, and a test holds them to the signature that `decode` states.

use crate::decode::Kind;
use crate::lanes::{join, split};
use crate::number::Half;

/// A type that a computation takes or gives.
pub(super) trait Value: Copy + 'static {
    const KIND: Kind;
    fn from_words(low: u32, high: u32, flag: bool) -> Self;
    fn to_words(self) -> [u32; 2];
}

/// The bits of a half.
#[derive(Clone, Copy)]
pub(super) struct HalfBits(pub(super) u16);

/// The bits of a bfloat16.
#[derive(Clone, Copy)]
pub(super) struct Brain(pub(super) u16);

impl Brain {
    /// Rounds to nearest.
    #[inline(always)]
    pub(super) fn new(value: f32) -> Self {
        let [bits, _] = value.to_words();
        Self(((bits + 0x7fff + (bits >> 16 & 1)) >> 16) as u16)
    }

    #[inline(always)]
    pub(super) fn get(self) -> f32 {
        f32::from_bits(u32::from(self.0) << 16)
    }
}

/// The bits of two halves.
#[derive(Clone, Copy)]
pub(super) struct HalfPair(pub(super) u32);

/// 64 bits, kept as the registers have them. That saves a vector loop from shuffling.
#[derive(Clone, Copy)]
pub(super) struct Words(pub(super) [u32; 2]);

/// The bits of a double.
#[derive(Clone, Copy)]
pub(super) struct DoubleBits(pub(super) u64);

macro_rules! value {
    ($type:ty, $kind:ident, |$low:pat_param, $high:pat_param, $flag:pat_param| $read:expr, |$value:pat_param| $write:expr) => {
        impl Value for $type {
            const KIND: Kind = Kind::$kind;

            #[inline(always)]
            fn from_words($low: u32, $high: u32, $flag: bool) -> Self {
                $read
            }

            #[inline(always)]
            fn to_words(self) -> [u32; 2] {
                let $value = self;
                $write
            }
        }
    };
}

value!((), Absent, |_, _, _| {}, |()| [0, 0]);
value!(bool, Flag, |_, _, flag| flag, |flag| [flag.into(), 0]);
value!(u16, B16, |low, _, _| low as u16, |value| [value.into(), 0]);
value!(i16, B16, |low, _, _| low as i16, |value| [
    (value as u16).into(),
    0
]);
value!(HalfBits, F16, |low, _, _| Self(low as u16), |value| [
    value.0.into(),
    0
]);
value!(Brain, Bf16, |low, _, _| Self(low as u16), |value| [
    value.0.into(),
    0
]);
value!(HalfPair, F16Pair, |low, _, _| Self(low), |value| [
    value.0, 0
]);
value!(
    DoubleBits,
    F64,
    |low, high, _| Self(join(low, high)),
    |value| split(value.0)
);
value!(Words, B64, |low, high, _| Self([low, high]), |value| value
    .0);
value!(u32, B32, |low, _, _| low, |value| [value, 0]);
value!(i32, B32, |low, _, _| low as i32, |value| [value as u32, 0]);
value!(u64, B64, |low, high, _| join(low, high), |value| split(
    value
));
value!(i64, I64, |low, high, _| join(low, high) as i64, |value| {
    split(value as u64)
});
value!(Half, F16, |low, _, _| Half::from_bits(low), |value| [
    value.to_bits(),
    0
]);
// Hosts differ in which NaN they produce, so every NaN result becomes the GPU's default one.
value!(f32, F32, |low, _, _| f32::from_bits(low), |value| [
    if value.is_nan() {
        0x7fc0_0000
    } else {
        value.to_bits()
    },
    0
]);
value!(
    f64,
    F64,
    |low, high, _| f64::from_bits(join(low, high)),
    |value| split(if value.is_nan() {
        0x7ff8 << 48
    } else {
        value.to_bits()
    })
);

/// What a computation gives: a value, a flag (a `bool`), or both as a pair.
pub(super) trait Outcome: 'static {
    const VALUE: Kind;
    const HAS_FLAG: bool;
    fn into_parts(self) -> ([u32; 2], bool);
}

impl<T: Value> Outcome for T {
    const VALUE: Kind = if Self::HAS_FLAG {
        Kind::Absent
    } else {
        T::KIND
    };
    const HAS_FLAG: bool = matches!(T::KIND, Kind::Flag);

    #[inline(always)]
    fn into_parts(self) -> ([u32; 2], bool) {
        let words = self.to_words();
        (words, words[0] != 0)
    }
}

impl<T: Value> Outcome for (T, bool) {
    const VALUE: Kind = T::KIND;
    const HAS_FLAG: bool = true;

    #[inline(always)]
    fn into_parts(self) -> ([u32; 2], bool) {
        (self.0.to_words(), self.1)
    }
}

#[cfg(test)]
pub(super) fn signature_of<A: Value, B: Value, C: Value, F: Value, R: Outcome>()
-> crate::decode::Signature {
    let flag = if R::HAS_FLAG {
        Kind::Flag
    } else {
        Kind::Absent
    };
    crate::decode::Signature::new(&[A::KIND, B::KIND, C::KIND, F::KIND], &[R::VALUE, flag])
}
