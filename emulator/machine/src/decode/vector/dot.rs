//! Dot products of the elements packed into two registers, added to a third operand.

use crate::decode::function::Signature;
use crate::decode::operand::Kind;
use crate::decode::syntax::{Assembly, Decoded, Unsupported};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Dot {
    ToSingle(FloatPairs),
    ToHalf(FloatPairs),
    ToBrain(FloatPairs),
    Integer {
        /// Of an element, in bits.
        width: usize,
        /// The elements of each of the two factors, and the sum.
        signed: [bool; 3],
        saturates: bool,
    },
}

/// How the two products are formed. The arrays go by product, then by source.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FloatPairs {
    /// The elements are bfloat16, and not halves.
    pub(crate) brain: bool,
    pub(crate) high: [[bool; 4]; 2],
    pub(crate) negated: [[bool; 4]; 2],
}

impl FloatPairs {
    fn plain(brain: bool) -> Self {
        Self {
            brain,
            high: [[false; 4], [true; 4]],
            negated: [[false; 4]; 2],
        }
    }

    fn packed(brain: bool, asm: &mut Assembly<'_>) -> Decoded<Self> {
        Ok(Self {
            brain,
            high: [asm.bits("op_sel", false)?, asm.bits("op_sel_hi", true)?],
            negated: [asm.bits("neg_lo", false)?, asm.bits("neg_hi", false)?],
        })
    }
}

impl Dot {
    /// `shape` is what follows `dot` in the name. Takes the modifiers that belong to it.
    pub(super) fn named(shape: &str, asm: &mut Assembly<'_>) -> Decoded<Self> {
        let (width, [first, second, ..]) = match shape {
            "2_f32_f16" => return FloatPairs::packed(false, asm).map(Self::ToSingle),
            "2_f32_bf16" => return FloatPairs::packed(true, asm).map(Self::ToSingle),
            "2_f16_f16" => return Ok(Self::ToHalf(FloatPairs::plain(false))),
            "2_bf16_bf16" => return Ok(Self::ToBrain(FloatPairs::plain(true))),
            "2_i32_i16" => (16, [true; 4]),
            "2_u32_u16" => (16, [false; 4]),
            "4_i32_i8" => (8, [true; 4]),
            "4_u32_u8" => (8, [false; 4]),
            "8_i32_i4" => (4, [true; 4]),
            "8_u32_u4" => (4, [false; 4]),
            "4_i32_iu8" => (8, asm.bits("neg_lo", false)?),
            "8_i32_iu4" => (4, asm.bits("neg_lo", false)?),
            _ => return Err(Unsupported::Mnemonic),
        };
        Ok(Self::Integer {
            width,
            signed: [first, second, shape.contains("_i32_")],
            saturates: asm.flag("clamp"),
        })
    }

    pub(super) fn signature(self) -> Signature {
        let (factor, sum) = match self {
            Self::ToSingle(pairs) if pairs.brain => (Kind::B32, Kind::F32),
            Self::ToSingle(_) => (Kind::F16Pair, Kind::F32),
            Self::ToHalf(_) => (Kind::F16Pair, Kind::F16),
            Self::ToBrain(_) => (Kind::B32, Kind::B16),
            Self::Integer { .. } => (Kind::B32, Kind::B32),
        };
        Signature::new(&[factor, factor, sum], &[sum])
    }
}
