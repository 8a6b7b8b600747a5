//! Conversions of packed floats, with their scales and their stochastic rounding.

use crate::decode::{Conversion, FloatFormat, FloatInput};
use crate::execute::context::{Execute, on_wave};
use crate::execute::elements::{element, set_element};
use crate::execute::value::Value;
use crate::lanes::lanes_of;
use crate::number::{Rounding, next_random, power_of_two};
use crate::wave::Wave;

pub(in crate::execute) fn compile(op: Conversion) -> Execute {
    let width = op.to.width();
    let registers = (op.first_bit + op.inputs.len() * width).div_ceil(32);
    on_wave(move |wave| {
        let (exec, dpp) = (wave.exec(), op.dpp.as_ref());
        // The destination may overlap the inputs.
        let mut rows = Vec::from_iter((0..registers).map(|it| *wave.vgpr(op.destination.plus(it))));
        for lane in lanes_of(dpp.map_or(exec, |dpp| dpp.written_lanes(exec))) {
            let factor = op
                .scale
                .map_or(1.0, |scale| factor(&op, wave.word(scale, lane)));
            let mut rounding = Rounding {
                noise: op.seed.map(|seed| wave.word(seed, lane)),
                saturates: wave.mode.saturates(),
            };
            for (index, input) in op.inputs.iter().enumerate() {
                let from = match dpp {
                    Some(dpp) if index == 0 => dpp.source_of(lane, exec),
                    _ => Some(lane),
                };
                let value = read(op.from, input, wave, from) * factor;
                let bits = match op.to {
                    FloatFormat::Single => (value as f32).to_words()[0],
                    FloatFormat::Small(format) => format.encode(value, rounding),
                };
                set_element(&mut rows, lane, op.first_bit + index * width, width, bits);
                rounding.noise = rounding.noise.map(next_random);
            }
        }
        for (index, row) in rows.into_iter().enumerate() {
            *wave.vgpr_mut(op.destination.plus(index)) = row;
        }
    })
}

/// The exponent of `scale` is an E8M0 number: a power of two, or NaN.
fn factor(op: &Conversion, scale: u32) -> f64 {
    match (scale >> 23 & 0xff) as i32 {
        0xff => f64::NAN,
        exponent if op.from.width() < op.to.width() => power_of_two(exponent - 127),
        exponent => power_of_two(127 - exponent),
    }
}

/// Without a lane, its bits are zero.
fn read(format: FloatFormat, input: &FloatInput, wave: &Wave, lane: Option<usize>) -> f64 {
    let word = |index| lane.map_or(0, |lane| wave.word(input.first.plus(index), lane));
    let bits = element(word, input.bit, format.width());
    let value = match format {
        FloatFormat::Single if bits & 0x7f80_0000 == 0 && wave.mode.flushes_f32_inputs() => {
            f32::from_bits(bits & 1 << 31)
        }
        FloatFormat::Single => f32::from_bits(bits),
        FloatFormat::Small(format) => format.decode(bits),
    };
    let value = if input.sign.absolute {
        value.abs()
    } else {
        value
    };
    (if input.sign.negate { -value } else { value }).into()
}
