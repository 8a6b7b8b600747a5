//! Dot products of the elements packed into two registers, added to a third operand.

use super::operation::{Operation, ternary};
use crate::decode::{Dot, FloatPairs};
use crate::execute::value::{Brain, HalfPair};
use crate::number::{Half, integer_element};

pub(super) fn operation(function: Dot) -> Operation {
    match function {
        Dot::ToSingle(pairs) => {
            let sign = if pairs.negated[0][2] { -1.0 } else { 1.0 };
            let add = move |a: u32, b: u32, c: f32| (sum(pairs, a, b) + sign * f64::from(c)) as f32;
            match pairs.brain {
                true => ternary(add),
                false => ternary(move |a: HalfPair, b: HalfPair, c: f32| add(a.0, b.0, c)),
            }
        }
        Dot::ToHalf(pairs) => {
            ternary(move |a: HalfPair, b: HalfPair, c: Half| Half(sum(pairs, a.0, b.0) + c.0))
        }
        Dot::ToBrain(pairs) => ternary(move |a: u32, b: u32, c: Brain| {
            Brain::new((sum(pairs, a, b) + f64::from(c.get())) as f32)
        }),
        Dot::Quads([first, second]) => ternary(move |a: u32, b: u32, c: f32| {
            let product = |at: u32| f64::from(first.decode(a >> at) * second.decode(b >> at));
            (product(0) + product(8) + product(16) + product(24) + f64::from(c)) as f32
        }),
        Dot::Integer {
            width,
            signed,
            saturates,
        } => {
            let (lowest, highest) = match (saturates, signed[2]) {
                (false, _) => (i64::MIN, i64::MAX),
                (true, true) => (i32::MIN.into(), i32::MAX.into()),
                (true, false) => (0, u32::MAX.into()),
            };
            ternary(move |a: u32, b: u32, c: u32| {
                let product = |index| {
                    integer_element(a, index, width, signed[0])
                        * integer_element(b, index, width, signed[1])
                };
                let sum = (0..32 / width).map(product).sum::<i64>()
                    + integer_element(c, 0, 32, signed[2]);
                sum.clamp(lowest, highest) as u32
            })
        }
    }
}

fn sum(pairs: FloatPairs, a: u32, b: u32) -> f64 {
    let element = |product: usize, source: usize, word: u32| {
        let bits = if pairs.high[product][source] {
            word >> 16
        } else {
            word
        };
        let value = if pairs.brain {
            f32::from_bits(bits << 16).into()
        } else {
            Half::from_bits(bits).0
        };
        if pairs.negated[product][source] {
            -value
        } else {
            value
        }
    };
    element(0, 0, a) * element(0, 1, b) + element(1, 0, a) * element(1, 1, b)
}
