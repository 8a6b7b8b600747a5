//! Matrix multiply-accumulate, D = A × B + C, with the matrices spread over a wave's lanes:
//! MFMA on Instinct and WMMA on Radeon. Like hardware, they ignore EXEC.

use half::bf16;

use super::dot::integer_element;
use super::fp8::Fp8;
use super::pipeline::{Origin, Source};
use crate::decode::{Assembly, Decoded, Unsupported};
use crate::isa::value::{Half, Kind};
use crate::isa::{Execute, on_wave};
use crate::lanes::{join, low_bits, split};
use crate::wave::{Vgpr, Wave};

/// The type of a matrix's elements. A double holds any of them exactly.
#[derive(Clone, Copy)]
enum Element {
    F64,
    F32,
    /// A single, of whose fraction ten bits count.
    Xf32,
    F16,
    Bf16,
    Fp8(Fp8),
    Integer {
        width: usize,
        signed: bool,
    },
}

impl Element {
    fn named(name: &str, signed: bool) -> Option<Self> {
        Some(match name {
            "f64" => Self::F64,
            "f32" => Self::F32,
            "xf32" => Self::Xf32,
            "f16" => Self::F16,
            "bf16" => Self::Bf16,
            "i32" => Self::Integer {
                width: 32,
                signed: true,
            },
            "i8" => Self::Integer {
                width: 8,
                signed: true,
            },
            "iu8" => Self::Integer { width: 8, signed },
            "iu4" => Self::Integer { width: 4, signed },
            _ => Self::Fp8(Fp8::named(name)?),
        })
    }

    fn width(self) -> usize {
        match self {
            Self::F64 => 64,
            Self::F32 | Self::Xf32 => 32,
            Self::F16 | Self::Bf16 => 16,
            Self::Fp8(_) => 8,
            Self::Integer { width, .. } => width,
        }
    }

    fn decode(self, bits: u64) -> f64 {
        let word = bits as u32;
        match self {
            Self::F64 => f64::from_bits(bits),
            Self::F32 => f32::from_bits(word).into(),
            Self::Xf32 => f32::from_bits(word & !0x1fff).into(),
            Self::F16 => Half::from_bits(word).0,
            Self::Bf16 => f32::from_bits(word << 16).into(),
            Self::Fp8(format) => format.decode(word as u8).into(),
            Self::Integer { width, signed } => integer_element(word, 0, width, signed) as f64,
        }
    }

    fn encode(self, value: f64, saturate: bool) -> u64 {
        match self {
            Self::F64 => value.to_bits(),
            Self::F16 => Half(value).to_bits().into(),
            Self::Bf16 => bf16::from_f32(value as f32).to_bits().into(),
            Self::Integer { .. } if saturate => value as i32 as u64,
            Self::Integer { .. } => value as i64 as u64,
            _ => (value as f32).to_bits().into(),
        }
    }
}

/// Where one element is: each lane holds a sequence of items, packed into its registers.
#[derive(Clone, Copy)]
struct Slot {
    lane: usize,
    item: usize,
}

#[derive(Clone, Copy)]
struct Matrix {
    element: Element,
    /// The first register, or a constant that fills the matrix.
    origin: Origin,
}

impl Matrix {
    fn new(element: Element, assembly: &mut Assembly<'_>) -> Decoded<Self> {
        let operand = assembly.operand()?;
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
            origin: Source::new(operand, kind)?.origin,
        })
    }

    fn read(self, wave: &Wave, slots: &[Slot]) -> Vec<f64> {
        let bits = |Slot { lane, item }| match self.origin {
            Origin::Vector(first) => {
                let at = item * self.element.width();
                let register = first.plus(at / 32);
                join(wave.vgpr(register)[lane], wave.vgpr(register.plus(1))[lane]) >> (at % 32)
            }
            Origin::Uniform(constant) => constant.pair(wave),
        };
        slots
            .iter()
            .map(|&slot| self.element.decode(bits(slot)))
            .collect()
    }
}

fn write(wave: &mut Wave, first: Vgpr, width: usize, Slot { lane, item }: Slot, bits: u64) {
    let (register, shift) = (first.plus(item * width / 32), item * width % 32);
    let ([low, high], mask) = (split(bits), (low_bits(width as u32) as u32) << shift);
    let word = &mut wave.vgpr_mut(register)[lane];
    *word = *word & !mask | low << shift & mask;
    if width == 64 {
        wave.vgpr_mut(register.plus(1))[lane] = high;
    }
}

/// `blocks` independent products of `size` × `depth` by `depth` × `size`.
#[derive(Clone, Copy)]
struct Shape {
    blocks: usize,
    size: usize,
    depth: usize,
}

impl Shape {
    /// The slots of a matrix, by block, then row (column for B), then `count` along it.
    fn slots(self, count: usize, slot: impl Fn(usize, usize, usize) -> Slot) -> Vec<Slot> {
        let all = 0..self.blocks * self.size * count;
        all.map(|index| {
            slot(
                index / count / self.size,
                index / count % self.size,
                index % count,
            )
        })
        .collect()
    }

    /// The slots of A, B and D for an MFMA, as laid out in the CDNA manuals.
    fn instinct_layout(
        self,
        result: Element,
        assembly: &mut Assembly<'_>,
    ) -> Decoded<[Vec<Slot>; 3]> {
        let Self {
            blocks,
            size,
            depth,
        } = self;
        let per_lane = depth * size * blocks / 64;
        let input = |block, line, k| Slot {
            lane: line + size * (block + blocks * (k / per_lane)),
            item: k % per_lane,
        };
        // Groups of blocks can all take A from one of them.
        let group = 1 << assembly.number("cbsz")?.unwrap_or(0);
        let chosen = assembly.number("abid")?.unwrap_or(0) as usize;
        let height = if result.width() == 64 { 1 } else { 4 };
        if per_lane == 0 || group > blocks || chosen >= group || (height == 1 && blocks > 1) {
            return Err(Unsupported::Operands);
        }
        let blocks_across = 64usize.div_ceil(size * size / height);
        let rows_across = 64 / blocks_across / size;
        let groups = size / (height * rows_across);
        let output = |block, row, column| Slot {
            item: row % height
                + height * (row / (height * rows_across) + groups * (block / blocks_across)),
            lane: column
                + size * (row / height % rows_across + rows_across * (block % blocks_across)),
        };
        let shared_input = |block, row, k| input(block - block % group + chosen, row, k);
        Ok([
            self.slots(depth, shared_input),
            self.slots(depth, input),
            self.slots(size, output),
        ])
    }

    /// The same for a WMMA, where both halves of the wave hold the same A and B.
    fn radeon_layout(
        self,
        result: Element,
        assembly: &mut Assembly<'_>,
    ) -> Decoded<[Vec<Slot>; 3]> {
        let inputs = self.slots(self.depth, |_, line, k| Slot {
            lane: line,
            item: k,
        });
        // A 16-bit result still takes a register for each element, and uses one half of it.
        let per_register = 32 / result.width();
        let half = usize::from(assembly.bits("op_sel", false)?[2]) % per_register;
        let output = |_, row, column| Slot {
            lane: row % 2 * 16 + column,
            item: row / 2 * per_register + half,
        };
        Ok([inputs.clone(), inputs, self.slots(self.size, output)])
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

pub(super) fn compile(name: &str, assembly: &mut Assembly<'_>) -> Decoded<Execute> {
    let name = name
        .strip_prefix("v_mfma_")
        .or_else(|| name.strip_prefix("v_wmma_"));
    let ([result, a, b], size, depth) = name.and_then(parse_name).ok_or(Unsupported::Mnemonic)?;
    let signed = if a.starts_with("iu") {
        assembly.bits("neg_lo", false)?
    } else {
        [true; 4]
    };
    let element = |name, signed| Element::named(name, signed).ok_or(Unsupported::Mnemonic);
    let (result, target) = (element(result, true)?, assembly.operand()?);
    let (a, b) = (
        Matrix::new(element(a, signed[0])?, assembly)?,
        Matrix::new(element(b, signed[1])?, assembly)?,
    );
    let (c, to, saturate) = (
        Matrix::new(result, assembly)?,
        target.vgpr()?,
        assembly.flag("clamp"),
    );
    let [a_slots, b_slots, result_slots] = if assembly.arch.is_rdna() {
        Shape {
            blocks: 1,
            size,
            depth,
        }
        .radeon_layout(result, assembly)?
    } else {
        let blocks = target.count * 32 * 64 / (result.width() * size * size);
        Shape {
            blocks,
            size,
            depth,
        }
        .instinct_layout(result, assembly)?
    };
    let in_single_precision = matches!(a.element, Element::F32);

    on_wave(move |wave| {
        let (a, b, c) = (
            a.read(wave, &a_slots),
            b.read(wave, &b_slots),
            c.read(wave, &result_slots),
        );
        for (index, (&slot, start)) in result_slots.iter().zip(c).enumerate() {
            let (row, column) = (index / size, index / (size * size) * size + index % size);
            let pairs = a[row * depth..][..depth]
                .iter()
                .zip(&b[column * depth..][..depth]);
            let sum = match result {
                _ if in_single_precision => pairs
                    .fold(start as f32, |sum, (&a, &b)| {
                        (a as f32).mul_add(b as f32, sum)
                    })
                    .into(),
                Element::F64 => pairs.fold(start, |sum, (a, &b)| a.mul_add(b, sum)),
                _ => pairs.fold(start, |sum, (a, b)| sum + a * b),
            };
            write(wave, to, result.width(), slot, result.encode(sum, saturate));
        }
    })
}
