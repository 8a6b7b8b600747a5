//! Vector comparisons and float classification.

use super::operation::{Operation, binary, rare_binary};
use crate::decode::{Number, Precision, Relation};
use crate::execute::value::{DoubleBits, HalfBits, Value};
use crate::number::Half;

pub(super) fn relation(relation: Relation, number: Number) -> Operation {
    match number {
        Number::I16 => relate::<i16>(relation),
        Number::U16 => relate::<u16>(relation),
        Number::I32 => relate_integers::<i32>(relation),
        Number::U32 => relate_integers::<u32>(relation),
        Number::I64 => relate_integers::<i64>(relation),
        Number::U64 => relate_integers::<u64>(relation),
        Number::Float(Precision::Half) => relate::<Half>(relation),
        Number::Float(Precision::Single) => relate::<f32>(relation),
        Number::Float(Precision::Double) => relate::<f64>(relation),
    }
}

pub(super) fn class(precision: Precision) -> Operation {
    match precision {
        Precision::Half => {
            rare_binary(|a: HalfBits, classes: u32| in_classes(a.0.into(), 5, 10, classes))
        }
        Precision::Single => binary(|a: u32, classes: u32| in_classes(a.into(), 8, 23, classes)),
        Precision::Double => binary(|a: DoubleBits, classes: u32| in_classes(a.0, 11, 52, classes)),
    }
}

/// These are common enough to have a loop for each relation.
fn relate_integers<T: Value + Ord>(relation: Relation) -> Operation {
    match [relation.less, relation.equal, relation.greater] {
        [true, false, false] => binary(|a: T, b: T| a < b),
        [true, true, false] => binary(|a: T, b: T| a <= b),
        [false, true, false] => binary(|a: T, b: T| a == b),
        [true, false, true] => binary(|a: T, b: T| a != b),
        [false, true, true] => binary(|a: T, b: T| a >= b),
        [false, false, true] => binary(|a: T, b: T| a > b),
        [always, ..] => binary(move |_: T, _: T| always),
    }
}

fn relate<T: Value + PartialOrd>(relation: Relation) -> Operation {
    // A relation that accepts NaN is the negation of one that does not.
    let negated = relation.unordered;
    let [less, equal, greater] =
        [relation.less, relation.equal, relation.greater].map(|holds| holds != negated);
    binary(move |a: T, b: T| {
        ((less & (a < b)) | (equal & (a == b)) | (greater & (a > b))) != negated
    })
}

/// `classes` has a bit each for signalling NaN, quiet NaN, and then from -∞ up to +∞.
#[inline(always)]
fn in_classes(bits: u64, exponent_width: u32, fraction_width: u32, classes: u32) -> bool {
    let sign = 1 << (exponent_width + fraction_width);
    let (magnitude, smallest_normal) = (bits & (sign - 1), 1 << fraction_width);
    let infinity = sign - smallest_normal;
    let rank = u32::from(magnitude > 0)
        + u32::from(magnitude >= smallest_normal)
        + u32::from(magnitude == infinity);
    let class = if magnitude > infinity {
        u32::from(bits & (smallest_normal >> 1) != 0)
    } else if bits & sign != 0 {
        5 - rank
    } else {
        6 + rank
    };
    classes >> class & 1 != 0
}
