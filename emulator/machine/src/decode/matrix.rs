//! Matrix multiply-accumulate, D = A × B + C, with the matrices spread over a wave's lanes: MFMA on
//! Instinct and WMMA on Radeon.

use hipsan_abi::gpus::MatrixLayout;

use super::operand::{Kind, Word};
use super::syntax::{Assembly, Decoded, Place, Unsupported};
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
    /// If given, A holds only two of every four elements of a row. Each of a lane's has two bits here,
    /// which say where among the four it belongs.
    pub(crate) positions: Option<Selector>,
    /// For A and B, a power of two by which 32 elements of a row or column are multiplied.
    pub(crate) scales: Option<[Selector; 2]>,
}

/// Some bits of each lane's word in a register.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Selector {
    pub(crate) register: Vgpr,
    pub(crate) shift: u32,
    pub(crate) width: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Matrix {
    pub(crate) element: Element,
    /// The first register, or a constant that fills the matrix.
    pub(crate) first: Word,
    pub(crate) registers: usize,
    pub(crate) absolute: bool,
    /// A lane's even and odd elements.
    pub(crate) negated: [bool; 2],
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
    Small(SmallFloat),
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
    Mfma {
        /// Each group of so many blocks takes A from the `chosen` one of them.
        group: usize,
        chosen: usize,
        /// For each quarter of the wave, the quarter that it takes B from.
        quarters: [usize; 4],
    },
    WmmaSplit,
    /// A 16-bit result takes a register for each element, and uses one half of it.
    WmmaRepeated {
        high_half: bool,
    },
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
                Self::Small(format.ok_or(Unsupported::Mnemonic)?)
            }
        })
    }

    /// In bits.
    pub(crate) fn width(self) -> usize {
        match self {
            Self::F64 => 64,
            Self::F32 | Self::Xf32 => 32,
            Self::F16 | Self::Bf16 => 16,
            Self::Small(format) => format.width(),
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
        let first = match (operand.word(kind), operand.place, element) {
            (Word::Constant(single), Place::Float(_), Element::Bf16) => {
                Word::Constant(single >> 16)
            }
            (word, ..) => word,
        };
        Ok(Self {
            element,
            first,
            registers: operand.count,
            absolute: false,
            negated: [false; 2],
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

/// The values of `blgp`.
const QUARTERS: [[usize; 4]; 8] = [
    [0, 1, 2, 3],
    [0, 1, 0, 1],
    [2, 3, 2, 3],
    [1, 2, 3, 0],
    [0; 4],
    [1; 4],
    [2; 4],
    [3; 4],
];
/// What `cbsz` and `blgp` mean for A and B if the name has `f8f6f4`.
const SMALL_FLOATS: [&str; 5] = ["fp8", "bf8", "fp6", "bf6", "fp4"];

pub(super) fn decode(asm: &mut Assembly<'_>) -> Decoded<MatrixOp> {
    let name = asm
        .mnemonic
        .strip_prefix("v_")
        .and_then(|name| name.split_once('_'));
    let Some((kind @ ("mfma" | "smfmac" | "wmma" | "swmmac"), name)) = name else {
        return Err(Unsupported::Mnemonic);
    };
    let (is_sparse, is_scaled) = (kind.starts_with('s'), name.starts_with("scale_"));
    let parsed = parse_name(name.trim_start_matches("scale_"));
    let ([result, mut a, mut b], size, depth) = parsed.ok_or(Unsupported::Mnemonic)?;
    if a == "f8f6f4" {
        let mut format = |modifier| {
            let format = SMALL_FLOATS.get(number(modifier, asm)?).copied();
            format.ok_or(Unsupported::Operands)
        };
        (a, b) = (format("cbsz")?, format("blgp")?);
    }
    let is_integer = a.starts_with('i');
    let signed = if is_integer {
        asm.bits("neg_lo", false)?
    } else {
        [true; 4]
    };

    let (result, target) = (Element::named(result, true, asm)?, asm.operand()?);
    let mut factors = [
        Matrix::take(Element::named(a, signed[0], asm)?, asm)?,
        Matrix::take(Element::named(b, signed[1], asm)?, asm)?,
    ];
    if is_sparse {
        asm.operands.push_front(target);
    }
    let mut addend = Matrix {
        registers: target.count,
        ..Matrix::take(result, asm)?
    };
    if !is_integer {
        take_signs(&mut factors, &mut addend, asm)?;
    }
    let lanes = asm.features.wave_size as usize;
    let positions = is_sparse
        .then(|| positions((depth * size / lanes) as u32, asm))
        .transpose()?;
    let scales = is_scaled.then(|| scales(asm)).transpose()?;

    let (blocks, layout) = match asm.features.matrices.ok_or(Unsupported::Mnemonic)? {
        MatrixLayout::Mfma => {
            let blocks = target.count * 32 * lanes / (result.width() * size * size);
            let (group, chosen) = (1 << number("cbsz", asm)?, number("abid", asm)?);
            let quarters = QUARTERS[number("blgp", asm)? % QUARTERS.len()];
            // Doubles have no lanes to spare for a broadcast.
            if group > blocks || chosen >= group || result.width() == 64 && group > 1 {
                return Err(Unsupported::Operands);
            }
            (
                blocks,
                Layout::Mfma {
                    group,
                    chosen,
                    quarters,
                },
            )
        }
        MatrixLayout::WmmaRepeated => {
            let high_half = asm.bits("op_sel", false)?[2];
            (1, Layout::WmmaRepeated { high_half })
        }
        MatrixLayout::WmmaSplit => (1, Layout::WmmaSplit),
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
        saturates: is_integer && asm.flag("clamp"),
        positions,
        scales,
    })
}

fn number(modifier: &str, asm: &mut Assembly<'_>) -> Decoded<usize> {
    Ok(asm.number(modifier)?.unwrap_or(0) as usize)
}

fn take_signs(
    factors: &mut [Matrix; 2],
    addend: &mut Matrix,
    asm: &mut Assembly<'_>,
) -> Decoded<()> {
    let (all, low, high) = (
        asm.bits("neg", false)?,
        asm.bits("neg_lo", false)?,
        asm.bits("neg_hi", false)?,
    );
    for (index, factor) in factors.iter_mut().enumerate() {
        factor.negated = [low, high].map(|half| all[index] || half[index]);
    }
    (addend.negated, addend.absolute) = ([all[2] || low[2]; 2], high[2]);
    Ok(())
}

/// A register may hold several sets of `width` bits, of which a modifier chooses one.
fn positions(width: u32, asm: &mut Assembly<'_>) -> Decoded<Selector> {
    let (is_first, set) = (
        number("cbsz", asm)? % 4 != 0,
        number("abid", asm)? + number("index_key", asm)?,
    );
    Ok(Selector {
        register: asm.vgpr()?,
        shift: if is_first { 0 } else { set as u32 * width % 32 },
        width,
    })
}

fn scales(asm: &mut Assembly<'_>) -> Decoded<[Selector; 2]> {
    let (low, high) = (asm.bits("op_sel", false)?, asm.bits("op_sel_hi", false)?);
    let mut scale = |index: usize| {
        Ok(Selector {
            register: asm.vgpr()?,
            shift: 8 * u32::from(low[index]) + 16 * u32::from(high[index]),
            width: 8,
        })
    };
    Ok([scale(0)?, scale(1)?])
}
