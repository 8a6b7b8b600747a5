//! The types of operands and results, shared by scalar and vector instructions.
//!
//! An operation is a Rust closure such as `|a: u32, b: u32| a.overflowing_add(b)`. Its signature
//! says how wide each operand is, how constants are read and whether there is a carry.

use half::f16;

use crate::decode::{Decoded, Operand, Place, Unsupported};
use crate::lanes::{join, split};
use crate::wave::{Sgpr, Wave};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// No operand in this position.
    Absent,
    /// SCC for a scalar instruction, and the lane's bit of a mask for a vector one.
    Flag,
    B16,
    F16,
    B32,
    F32,
    B64,
    I64,
    F64,
}

impl Kind {
    #[inline(always)]
    pub(super) fn is_wide(self) -> bool {
        matches!(self, Self::B64 | Self::I64 | Self::F64)
    }

    pub(super) fn is_narrow(self) -> bool {
        matches!(self, Self::B16 | Self::F16)
    }

    pub(super) fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }
}

/// A type that an operation takes or gives.
pub(super) trait Value: Copy + 'static {
    const KIND: Kind;
    fn from_words(low: u32, high: u32, flag: bool) -> Self;
    fn to_words(self) -> [u32; 2];
}

/// A half-precision float, held as a double so that one rounding at the end is the only one.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Half(pub(super) f64);

impl Half {
    pub(super) fn from_bits(bits: u32) -> Self {
        Self(f16::from_bits(bits as u16).to_f32_const().into())
    }

    pub(super) fn to_bits(self) -> u32 {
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

/// What an operation gives: a value, a flag (a `bool`), or both as a pair.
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

/// An operand that is the same in every lane.
#[derive(Clone, Copy, Debug)]
pub(super) enum Uniform {
    Register(Sgpr),
    Constant(u64),
}

impl Uniform {
    pub(super) const ZERO: Self = Self::Constant(0);

    pub(super) fn new(operand: Operand, kind: Kind) -> Decoded<Self> {
        Ok(Self::Constant(match (operand.place, kind) {
            (Place::Vector(_), _) => return Err(Unsupported::Operands),
            (Place::Scalar(register), _) => return Ok(Self::Register(register)),
            (Place::Nothing, _) => 0,
            (Place::Integer(value), _) => value as u64,
            (Place::Float(value), Kind::F16) => Half(value).to_bits().into(),
            (Place::Float(value), _) if kind.is_wide() => value.to_bits(),
            (Place::Float(value), _) => (value as f32).to_bits().into(),
            (Place::Literal(bits), Kind::F64) if bits >> 32 == 0 => bits << 32,
            (Place::Literal(bits), Kind::I64) if bits >> 32 == 0 => bits as i32 as u64,
            (Place::Literal(bits), _) => bits,
        }))
    }

    /// The value as a pair of registers, of which a 32-bit operand is the low half.
    #[inline(always)]
    pub(super) fn pair(self, wave: &Wave) -> u64 {
        match self {
            Self::Register(register) => wave.pair(register),
            Self::Constant(value) => value,
        }
    }

    #[inline(always)]
    pub(super) fn word(self, wave: &Wave) -> u32 {
        match self {
            Self::Register(register) => wave.sgpr(register),
            Self::Constant(value) => value as u32,
        }
    }
}
