//! Matrix multiply-accumulate: finds each element in the wave's registers, and multiplies. Like
//! hardware, it ignores EXEC.

mod layout;
mod tiled;

use half::bf16;

use self::layout::{Slot, layout};
use super::context::{Execute, Style, on_wave};
use super::value::Value;
use crate::decode::{Element, Matrix, MatrixOp, Selector, Shape, Word};
use crate::lanes::{join, low_bits, split};
use crate::number::{Half, integer_element, power_of_two};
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
        Element::Small(format) => format
            .decode((bits & low_bits(format.width() as u32)) as u8)
            .into(),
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
        _ => (value as f32).to_words()[0].into(),
    }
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
    let mut values = Vec::from_iter(slots.iter().map(|&slot| decode(matrix.element, bits(slot))));
    if matrix.absolute || matrix.negated != [false; 2] {
        for (value, slot) in values.iter_mut().zip(slots) {
            let unsigned = if matrix.absolute { value.abs() } else { *value };
            *value = if matrix.negated[slot.item % 2] {
                -unsigned
            } else {
                unsigned
            };
        }
    }
    values
}

fn select(selector: Selector, wave: &Wave, lane: usize) -> u32 {
    wave.vgpr(selector.register)[lane] >> selector.shift & low_bits(selector.width) as u32
}

/// `values` go by row or column. The lanes of the first group have the scales of the first 32
/// elements of each, and so on.
fn scale(values: &mut [f64], selector: Selector, Shape { size, depth, .. }: Shape, wave: &Wave) {
    for (index, block) in values.chunks_mut(32).enumerate() {
        let lane = index / (depth / 32) + size * (index % (depth / 32));
        let factor = match select(selector, wave, lane) {
            0xff => f64::NAN,
            exponent => power_of_two(exponent as i32 - 127),
        };
        block.iter_mut().for_each(|value| *value *= factor);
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

pub(super) fn compile(op: MatrixOp, style: Style) -> Execute {
    let slots = layout(&op);
    let tiled = (style != Style::General).then(|| tiled::compile(&op, &slots));
    tiled.flatten().unwrap_or_else(|| by_elements(op, slots))
}

fn by_elements(op: MatrixOp, [a_slots, b_slots, result_slots]: [Vec<Slot>; 3]) -> Execute {
    let (
        Shape {
            blocks,
            size,
            depth,
        },
        result,
    ) = (op.shape, op.addend.element);
    let depth_of_a = a_slots.len() / (blocks * size);
    let in_single_precision = matches!(op.factors[0].element, Element::F32);
    on_wave(move |wave| {
        let mut factors = [
            read(op.factors[0], wave, &a_slots),
            read(op.factors[1], wave, &b_slots),
        ];
        for (values, &selector) in factors.iter_mut().zip(op.scales.iter().flatten()) {
            scale(values, selector, op.shape, wave);
        }
        let ([a, b], c) = (factors, read(op.addend, wave, &result_slots));
        let positions = op.positions.map(|selector| {
            let position =
                |slot: &Slot| select(selector, wave, slot.lane) as usize >> (2 * slot.item) & 3;
            Vec::from_iter(a_slots.iter().map(position))
        });
        let mut picked = Vec::new();
        for (index, (&slot, start)) in result_slots.iter().zip(c).enumerate() {
            let (row, column) = (index / size, index / (size * size) * size + index % size);
            let mut column = &b[column * depth..][..depth];
            if let Some(positions) = &positions {
                let of_row = positions[row * depth_of_a..][..depth_of_a]
                    .iter()
                    .enumerate();
                picked.clear();
                picked.extend(of_row.map(|(k, position)| column[k / 2 * 4 + position]));
                column = &picked;
            }
            let pairs = a[row * depth_of_a..][..depth_of_a].iter().zip(column);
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
