//! Matrix multiply-accumulate: finds each element in the wave's registers, and multiplies. Like
//! hardware, it ignores EXEC.

use half::bf16;

use super::context::{Execute, on_wave};
use crate::decode::{Element, Layout, Matrix, MatrixOp, Shape, Word};
use crate::lanes::{join, low_bits, split};
use crate::number::{Half, integer_element};
use crate::target::Vgpr;
use crate::wave::Wave;

/// A double holds any element exactly.
fn decode(element: Element, bits: u64) -> f64 {
    let word = bits as u32;
    match element {
        Element::F64 => f64::from_bits(bits),
        Element::F32 => f32::from_bits(word).into(),
        Element::Xf32 => f32::from_bits(word & !0x1fff).into(),
        Element::F16 => Half::from_bits(word).0,
        Element::Bf16 => f32::from_bits(word << 16).into(),
        Element::Fp8(format) => format.decode(word as u8).into(),
        Element::Integer { width, signed } => integer_element(word, 0, width, signed) as f64,
    }
}

fn encode(element: Element, value: f64, saturate: bool) -> u64 {
    match element {
        Element::F64 => value.to_bits(),
        Element::F16 => Half(value).to_bits().into(),
        Element::Bf16 => bf16::from_f32(value as f32).to_bits().into(),
        Element::Integer { .. } if saturate => value as i32 as u64,
        Element::Integer { .. } => value as i64 as u64,
        _ => (value as f32).to_bits().into(),
    }
}

/// Where one element is: each lane holds a sequence of items, packed into its registers.
#[derive(Clone, Copy)]
struct Slot {
    lane: usize,
    item: usize,
}

fn read(matrix: Matrix, wave: &Wave, slots: &[Slot]) -> Vec<f64> {
    let bits = |Slot { lane, item }| {
        let at = match matrix.first {
            Word::Vector(_) => item * matrix.element.width(),
            _ => 0,
        };
        let word = matrix.first.plus(at / 32);
        join(wave.word(word, lane), wave.word(word.plus(1), lane)) >> (at % 32)
    };
    slots
        .iter()
        .map(|&slot| decode(matrix.element, bits(slot)))
        .collect()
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

/// The slots of a matrix, by block, then row (column for B), then `count` along it.
fn slots(shape: Shape, count: usize, slot: impl Fn(usize, usize, usize) -> Slot) -> Vec<Slot> {
    let all = 0..shape.blocks * shape.size * count;
    all.map(|index| {
        slot(
            index / count / shape.size,
            index / count % shape.size,
            index % count,
        )
    })
    .collect()
}

/// The slots of A, B and D, as laid out in AMD's manuals.
fn layout(op: &MatrixOp) -> [Vec<Slot>; 3] {
    let (
        shape @ Shape {
            blocks,
            size,
            depth,
        },
        width,
    ) = (op.shape, op.addend.element.width());
    match op.layout {
        Layout::Mfma { group, chosen } => {
            let per_lane = depth * size * blocks / 64;
            let input = |block, line, k| Slot {
                lane: line + size * (block + blocks * (k / per_lane)),
                item: k % per_lane,
            };
            let height = if width == 64 { 1 } else { 4 };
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
            [
                slots(shape, depth, shared_input),
                slots(shape, depth, input),
                slots(shape, size, output),
            ]
        }
        Layout::WmmaRepeated { high_half } => {
            let inputs = slots(shape, depth, |_, line, k| Slot {
                lane: line,
                item: k,
            });
            let per_register = 32 / width;
            let output = |_, row, column| Slot {
                lane: row % 2 * 16 + column,
                item: row / 2 * per_register + usize::from(high_half) % per_register,
            };
            [inputs.clone(), inputs, slots(shape, size, output)]
        }
    }
}

pub(super) fn compile(op: MatrixOp) -> Execute {
    let [a_slots, b_slots, result_slots] = layout(&op);
    let (Shape { size, depth, .. }, result) = (op.shape, op.addend.element);
    let in_single_precision = matches!(op.factors[0].element, Element::F32);
    on_wave(move |wave| {
        let (a, b, c) = (
            read(op.factors[0], wave, &a_slots),
            read(op.factors[1], wave, &b_slots),
            read(op.addend, wave, &result_slots),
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
            write(
                wave,
                op.to,
                result.width(),
                slot,
                encode(result, sum, op.saturates),
            );
        }
    })
}
