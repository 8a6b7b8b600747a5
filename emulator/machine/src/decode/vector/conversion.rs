//! Conversions of several packed floats, with a scale or with stochastic rounding, and all that give
//! floats of eight bits or fewer.
//!
//! Their names have the form `v_cvt_[scalef32_][sr_][pk_|pk32_|2xpk16_]TO_FROM`, and their operands
//! come in the order: elements, seed, scale.

use super::dpp::Dpp;
use super::lane_op::Sign;
use crate::decode::operand::{Kind, Word};
use crate::decode::syntax::{Assembly, Decoded, Operand, Place, Unsupported};
use crate::number::SmallFloat;
use crate::target::Vgpr;

#[derive(Clone, Debug)]
pub(crate) struct Conversion {
    pub(crate) from: FloatFormat,
    pub(crate) to: FloatFormat,
    pub(crate) inputs: Vec<FloatInput>,
    /// For the first input.
    pub(crate) dpp: Option<Dpp>,
    /// Random bits for rounding the first input. Each of the others takes the next number after it.
    pub(crate) seed: Option<Word>,
    /// A single, whose exponent alone counts. It multiplies what is widened, and divides what is narrowed.
    pub(crate) scale: Option<Word>,
    /// The results are packed from `first_bit` of this register on. Other bits are kept.
    pub(crate) destination: Vgpr,
    pub(crate) first_bit: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum FloatFormat {
    Single,
    Small(SmallFloat),
}

/// One element, at this bit of the registers from `first` on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FloatInput {
    pub(crate) first: Word,
    pub(crate) bit: usize,
    pub(crate) sign: Sign,
}

impl FloatFormat {
    /// With the kind that an inline constant has for it.
    fn named(name: &str, asm: &Assembly<'_>) -> Option<(Self, Kind)> {
        let small = |name| SmallFloat::named(name, asm.features.fp8?);
        Some(match name {
            "f32" => (Self::Single, Kind::F32),
            "f16" => (Self::Small(SmallFloat::HALF), Kind::F16),
            "bf16" => (Self::Small(SmallFloat::BRAIN), Kind::Bf16),
            _ => (Self::Small(small(name)?), Kind::B32),
        })
    }

    /// In bits.
    pub(crate) fn width(self) -> usize {
        match self {
            Self::Single => 32,
            Self::Small(format) => format.width(),
        }
    }
}

pub(in crate::decode) fn decode(asm: &mut Assembly<'_>) -> Decoded<Conversion> {
    let name = asm.mnemonic.strip_prefix("v_cvt_").unwrap_or_default();
    let words = Vec::from_iter(name.split('_'));
    let [ref prefixes @ .., to, from] = words[..] else {
        return Err(Unsupported::Mnemonic);
    };
    let formats = FloatFormat::named(to, asm).zip(FloatFormat::named(from, asm));
    let ((to, _), (from, kind)) = formats.ok_or(Unsupported::Mnemonic)?;
    let [is_scaled, is_stochastic] = ["scalef32", "sr"].map(|word| prefixes.contains(&word));
    if !is_scaled && !is_stochastic && to.width() > 8 {
        return Err(Unsupported::Mnemonic);
    }
    // The elements of two operands alternate.
    let (operand_count, count) = match prefixes.last().copied() {
        Some("2xpk16") => (2, 32),
        Some("pk32") => (1, 32),
        Some("pk") if kind == Kind::F32 && !is_stochastic => (2, 2),
        Some("pk") => (1, 2),
        _ => (1, 1),
    };
    let (selection, destination) = (asm.selection() as usize, asm.vgpr()?);
    let operands =
        (0..operand_count).map(|_| elements(asm.operand()?, kind, count / operand_count));
    let operands = operands.collect::<Decoded<Vec<_>>>()?;
    let skipped = match count * from.width() {
        8 => 8 * (selection & 3),
        16 => 16 * (selection & 1),
        _ => 0,
    };
    let inputs = (0..count).map(|index| FloatInput {
        bit: skipped + index / operand_count * from.width(),
        ..operands[index % operand_count]
    });
    let mut word = |is_given: bool| {
        is_given
            .then(|| Ok(asm.operand()?.word(Kind::B32)))
            .transpose()
    };
    Ok(Conversion {
        from,
        to,
        inputs: inputs.collect(),
        seed: word(is_stochastic)?,
        scale: word(is_scaled)?,
        dpp: Dpp::parse(asm)?,
        destination,
        first_bit: match count * to.width() {
            8 => 8 * (selection >> 2),
            16 => 16 * (selection >> 3),
            _ => 0,
        },
    })
}

/// The first of an operand's `count` elements.
fn elements(operand: Operand, kind: Kind, count: usize) -> Decoded<FloatInput> {
    // The manuals do not say which of several elements a sign or a constant would be for.
    let is_constant = matches!(operand.place, Place::Float(_)) && (kind != Kind::B32 || count > 2);
    if count > 1 && (operand.has_modifiers() || is_constant) {
        return Err(Unsupported::Operands);
    }
    Ok(FloatInput {
        first: operand.word(kind),
        bit: 0,
        sign: Sign::of(&operand),
    })
}
