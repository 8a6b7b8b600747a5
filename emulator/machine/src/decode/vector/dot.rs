//! Dot products of the elements packed into two registers, added to a third operand.

use crate::decode::function::Signature;
use crate::decode::operand::{Kind, Word};
use crate::decode::syntax::{Assembly, Decoded, Place, Unsupported};
use crate::number::SmallFloat;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Dot {
    ToSingle(FloatPairs),
    ToHalf(FloatPairs),
    ToBrain(FloatPairs),
    /// Four products of 8-bit floats, with the format of each factor.
    Quads([SmallFloat; 2]),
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
    /// Takes the factors' signs, and spells out their inline constants.
    fn of_factors(brain: bool, asm: &mut Assembly<'_>) -> Decoded<Self> {
        let (mut negated, accumulates) = ([false; 4], asm.operands.len() == 3);
        let repeats = asm.features.repeats_dot_constants && asm.mnemonic != "v_dot2_f32_f16";
        for (factor, negated) in asm.operands.iter_mut().skip(1).take(2).zip(&mut negated) {
            let is_inline = matches!(factor.place, Place::Float(_));
            // The manuals do not say which half these would change, or lie in.
            if factor.absolute || factor.negate && accumulates || is_inline && brain && !repeats {
                return Err(Unsupported::Operands);
            }
            *negated = std::mem::take(&mut factor.negate);
            let kind = if brain { Kind::Bf16 } else { Kind::F16 };
            if let (true, Word::Constant(bits)) = (is_inline && repeats, factor.word(kind)) {
                factor.place = Place::Literal(bits << 16 | bits);
            }
        }
        Ok(Self {
            brain,
            high: [[false; 4], [true; 4]],
            negated: [negated; 2],
        })
    }

    /// With VOP3P's modifiers.
    fn take(brain: bool, asm: &mut Assembly<'_>) -> Decoded<Self> {
        Ok(Self {
            high: [asm.bits("op_sel", false)?, asm.bits("op_sel_hi", true)?],
            negated: [asm.bits("neg_lo", false)?, asm.bits("neg_hi", false)?],
            ..Self::of_factors(brain, asm)?
        })
    }
}

impl Dot {
    /// `shape` is what follows `dot` in the name. Takes the modifiers that belong to it.
    pub(super) fn named(shape: &str, asm: &mut Assembly<'_>) -> Decoded<Self> {
        let (width, [first, second, ..]) = match shape {
            "2_f32_f16" => return FloatPairs::take(false, asm).map(Self::ToSingle),
            "2_f32_bf16" => return FloatPairs::take(true, asm).map(Self::ToSingle),
            "2_f16_f16" => return FloatPairs::of_factors(false, asm).map(Self::ToHalf),
            "2_bf16_bf16" => return FloatPairs::of_factors(true, asm).map(Self::ToBrain),
            _ if let Some(formats) = shape.strip_prefix("4_f32_") => {
                return Self::quads(formats, asm);
            }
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

    fn quads(formats: &str, asm: &mut Assembly<'_>) -> Decoded<Self> {
        let format = |name| SmallFloat::named(name, asm.features.fp8?);
        let formats = (formats.split_once('_')).and_then(|(a, b)| Some([format(a)?, format(b)?]));
        let formats = formats.ok_or(Unsupported::Mnemonic)?;
        // Only the addend has a sign to change, and `neg_hi` takes its absolute value.
        let signs = [asm.bits("neg_lo", false)?, asm.bits("neg_hi", false)?];
        let (Some(addend), [[false, false, negate, _], [false, false, absolute, _]]) =
            (asm.operands.back_mut(), signs)
        else {
            return Err(Unsupported::Operands);
        };
        (addend.negate, addend.absolute) = (negate, absolute);
        Ok(Self::Quads(formats))
    }

    pub(super) fn signature(self) -> Signature {
        let (factor, sum) = match self {
            Self::ToSingle(pairs) if pairs.brain => (Kind::B32, Kind::F32),
            Self::ToSingle(_) => (Kind::F16Pair, Kind::F32),
            Self::ToHalf(_) => (Kind::F16Pair, Kind::F16),
            Self::ToBrain(_) => (Kind::B32, Kind::Bf16),
            Self::Quads(_) => (Kind::B32, Kind::F32),
            Self::Integer { .. } => (Kind::B32, Kind::B32),
        };
        Signature::new(&[factor, factor, sum], &[sum])
    }
}
