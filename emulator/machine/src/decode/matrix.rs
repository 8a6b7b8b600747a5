//! Matrix multiply-accumulate, D = A × B + C, with the matrices spread over a wave's lanes: MFMA on
//! Instinct and WMMA on Radeon.

use hipsan_abi::gpus::MatrixLayout;

use super::operand::{Kind, Word};
use super::syntax::{Assembly, Decoded, Unsupported};
use crate::number::SmallFloat;
use crate::target::Vgpr;

#[derive(Clone, Debug)]
pub(crate) struct MatrixOp {
    pub(crate) to: Vgpr,
    pub(crate) factors: [Matrix; 2],
    /// The result has its type, its layout and as many registers.
    pub(crate) addend: Matrix,
    pub(crate) shape: Shape,
    pub(crate) layout: Layout,
    pub(crate) saturates: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Matrix {
    pub(crate) element: Element,
    /// The first register, or a constant that fills the matrix.
    pub(crate) first: Word,
    pub(crate) registers: usize,
}

/// The type of a matrix's elements.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Element {
    F64,
    F32,
    /// A single, of whose fraction ten bits count.
    Xf32,
    F16,
    Bf16,
    Fp8(SmallFloat),
    Integer {
        width: usize,
        signed: bool,
    },
}

/// `blocks` independent products of `size` × `depth` by `depth` × `size`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub(crate) blocks: usize,
    pub(crate) size: usize,
    pub(crate) depth: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Layout {
    /// Each `group` of blocks takes A from the `chosen` one of them.
    Mfma { group: usize, chosen: usize },
    /// A 16-bit result takes a register for each element, and uses one half of it.
    WmmaRepeated { high_half: bool },
}

impl Element {
    fn named(name: &str, signed: bool, asm: &Assembly<'_>) -> Decoded<Self> {
        let integer = |width, signed| Self::Integer { width, signed };
        Ok(match name {
            "f64" => Self::F64,
            "f32" => Self::F32,
            "xf32" => Self::Xf32,
            "f16" => Self::F16,
            "bf16" => Self::Bf16,
            "i32" => integer(32, true),
            "i8" => integer(8, true),
            "iu8" => integer(8, signed),
            "iu4" => integer(4, signed),
            _ => {
                let format = asm
                    .features
                    .fp8
                    .and_then(|encoding| SmallFloat::named(name, encoding));
                Self::Fp8(format.ok_or(Unsupported::Mnemonic)?)
            }
        })
    }

    /// In bits.
    pub(crate) fn width(self) -> usize {
        match self {
            Self::F64 => 64,
            Self::F32 | Self::Xf32 => 32,
            Self::F16 | Self::Bf16 => 16,
            Self::Fp8(_) => 8,
            Self::Integer { width, .. } => width,
        }
    }
}

impl Matrix {
    fn take(element: Element, asm: &mut Assembly<'_>) -> Decoded<Self> {
        let operand = asm.operand()?;
        let kind = match element {
            Element::F64 => Kind::F64,
            Element::F16 => Kind::F16,
            _ => Kind::F32,
        };
        if operand.has_modifiers() {
            return Err(Unsupported::Operands);
        }
        Ok(Self {
            element,
            first: operand.word(kind),
            registers: operand.count,
        })
    }
}

/// Splits `f32_16x16x4_4b_f16` or `f32_16x16x4f16` into its types (D, A, B), size and depth.
fn parse_name(name: &str) -> Option<([&str; 3], usize, usize)> {
    let (result, rest) = name.split_once('_')?;
    let (size, rest) = rest.split_once('x')?;
    let rest = rest.split_once('x')?.1;
    let (depth, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
    let mut types = rest
        .split('_')
        .filter(|word| word.starts_with(|c: char| c.is_ascii_alphabetic()));
    let a = types.next()?;
    Some((
        [result, a, types.next().unwrap_or(a)],
        size.parse().ok()?,
        depth.parse().ok()?,
    ))
}

pub(super) fn decode(asm: &mut Assembly<'_>) -> Decoded<MatrixOp> {
    let name =
        (asm.mnemonic.strip_prefix("v_mfma_")).or_else(|| asm.mnemonic.strip_prefix("v_wmma_"));
    let ([result, a, b], size, depth) = name.and_then(parse_name).ok_or(Unsupported::Mnemonic)?;
    let signed = match a.starts_with("iu") {
        true => asm.bits("neg_lo", false)?,
        false => [true; 4],
    };
    let (result, target) = (Element::named(result, true, asm)?, asm.operand()?);
    let factors = [
        Matrix::take(Element::named(a, signed[0], asm)?, asm)?,
        Matrix::take(Element::named(b, signed[1], asm)?, asm)?,
    ];
    let addend = Matrix {
        registers: target.count,
        ..Matrix::take(result, asm)?
    };
    let (blocks, layout) = match asm.features.matrices {
        Some(MatrixLayout::Mfma) => {
            let blocks = target.count * 32 * 64 / (result.width() * size * size);
            let group = 1 << asm.number("cbsz")?.unwrap_or(0);
            let chosen = asm.number("abid")?.unwrap_or(0) as usize;
            let is_known = depth * size * blocks >= 64 && (result.width() < 64 || blocks == 1);
            if !is_known || group > blocks || chosen >= group {
                return Err(Unsupported::Operands);
            }
            (blocks, Layout::Mfma { group, chosen })
        }
        Some(MatrixLayout::WmmaRepeated) => {
            let high_half = asm.bits("op_sel", false)?[2];
            (1, Layout::WmmaRepeated { high_half })
        }
        Some(MatrixLayout::WmmaSplit) | None => return Err(Unsupported::Operands),
    };
    Ok(MatrixOp {
        to: target.vgpr()?,
        factors,
        addend,
        shape: Shape {
            blocks,
            size,
            depth,
        },
        layout,
        saturates: asm.flag("clamp"),
    })
}
