//! Dot products of the elements packed into two registers, added to a third operand.

use half::bf16;

use super::operation::{Operation, ternary};
use crate::decode::{Assembly, Decoded, Unsupported};
use crate::isa::value::Half;

/// The operation for `name` if it is a dot product. Takes the modifiers that shape it.
pub(super) fn operation(name: &str, assembly: &mut Assembly<'_>) -> Decoded<Option<Operation>> {
    let Some(shape) = name.strip_prefix("dot") else {
        return Ok(None);
    };
    Ok(Some(match shape {
        "2_f32_f16" | "2_f32_bf16" => {
            let products = FloatPairs::new(shape == "2_f32_bf16", true, assembly)?;
            let sign = if products.negated[0][2] { -1.0 } else { 1.0 };
            ternary(move |a: u32, b: u32, c: f32| (products.sum(a, b) + sign * f64::from(c)) as f32)
        }
        "2_f16_f16" => {
            let products = FloatPairs::new(false, false, assembly)?;
            ternary(move |a: u32, b: u32, c: Half| Half(products.sum(a, b) + c.0))
        }
        "2_bf16_bf16" => {
            let products = FloatPairs::new(true, false, assembly)?;
            ternary(move |a: u32, b: u32, c: u16| {
                bf16::from_f32((products.sum(a, b) + bf16::from_bits(c).to_f64()) as f32).to_bits()
            })
        }
        _ => integer(shape, assembly)?,
    }))
}

/// Element `index` of the `width`-bit integers in `word`.
pub(super) fn integer_element(word: u32, index: usize, width: usize, signed: bool) -> i64 {
    let top = word << (32 - width * (index + 1));
    if signed {
        (top as i32 >> (32 - width)).into()
    } else {
        (top >> (32 - width)).into()
    }
}

fn integer(shape: &str, assembly: &mut Assembly<'_>) -> Decoded<Operation> {
    let (width, signed) = match shape {
        "2_i32_i16" => (16, [true; 4]),
        "2_u32_u16" => (16, [false; 4]),
        "4_i32_i8" => (8, [true; 4]),
        "4_u32_u8" => (8, [false; 4]),
        "8_i32_i4" => (4, [true; 4]),
        "8_u32_u4" => (4, [false; 4]),
        "4_i32_iu8" => (8, assembly.bits("neg_lo", false)?),
        "8_i32_iu4" => (4, assembly.bits("neg_lo", false)?),
        _ => return Err(Unsupported::Mnemonic),
    };
    let signed_sum = shape.contains("_i32_");
    let (lowest, highest) = match (assembly.flag("clamp"), signed_sum) {
        (false, _) => (i64::MIN, i64::MAX),
        (true, true) => (i32::MIN.into(), i32::MAX.into()),
        (true, false) => (0, u32::MAX.into()),
    };
    Ok(ternary(move |a: u32, b: u32, c: u32| {
        let product = |index| {
            integer_element(a, index, width, signed[0])
                * integer_element(b, index, width, signed[1])
        };
        let sum = (0..32 / width).map(product).sum::<i64>() + integer_element(c, 0, 32, signed_sum);
        sum.clamp(lowest, highest) as u32
    }))
}

/// How the two products are formed. The arrays go by product, then by source.
#[derive(Clone, Copy)]
struct FloatPairs {
    brain: bool,
    high: [[bool; 4]; 2],
    negated: [[bool; 4]; 2],
}

impl FloatPairs {
    /// Only the `packed` encoding can choose and negate halves.
    fn new(brain: bool, packed: bool, assembly: &mut Assembly<'_>) -> Decoded<Self> {
        let mut pairs = Self {
            brain,
            high: [[false; 4], [true; 4]],
            negated: [[false; 4]; 2],
        };
        if packed {
            pairs.high = [
                assembly.bits("op_sel", false)?,
                assembly.bits("op_sel_hi", true)?,
            ];
            pairs.negated = [
                assembly.bits("neg_lo", false)?,
                assembly.bits("neg_hi", false)?,
            ];
        }
        Ok(pairs)
    }

    fn sum(self, a: u32, b: u32) -> f64 {
        let element = |product: usize, source: usize, word: u32| {
            let bits = if self.high[product][source] {
                word >> 16
            } else {
                word
            };
            let value = if self.brain {
                f32::from_bits(bits << 16).into()
            } else {
                Half::from_bits(bits).0
            };
            if self.negated[product][source] {
                -value
            } else {
                value
            }
        };
        element(0, 0, a) * element(0, 1, b) + element(1, 0, a) * element(1, 1, b)
    }
}
