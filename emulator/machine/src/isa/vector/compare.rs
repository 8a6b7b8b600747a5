//! Vector comparisons and float classification.

use super::operation::{Operation, binary, rare_binary};
use crate::isa::value::{Half, Value};

const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

pub(super) fn operation(name: &str) -> Option<Operation> {
    let rest = name
        .strip_prefix("cmp_")
        .or_else(|| name.strip_prefix("cmpx_"))?;
    let (relation, operand_type) = rest.split_once('_')?;
    if relation == "class" {
        // The operands are taken as bits, because classifying must see denormals in any mode.
        return Some(match operand_type {
            "f16" => rare_binary(|a: u16, classes: u32| in_classes(a.into(), 5, 10, classes)),
            "f32" => binary(|a: u32, classes: u32| in_classes(a.into(), 8, 23, classes)),
            "f64" => binary(|a: u64, classes: u32| in_classes(a, 11, 52, classes)),
            _ => return None,
        });
    }
    let accepted = accepted(relation)?;
    Some(match operand_type {
        "i16" => relate::<i16>(accepted),
        "u16" => relate::<u16>(accepted),
        "i32" => relate::<i32>(accepted),
        "u32" => relate::<u32>(accepted),
        "i64" => relate::<i64>(accepted),
        "u64" => relate::<u64>(accepted),
        "f16" => relate::<Half>(accepted),
        "f32" => relate::<f32>(accepted),
        "f64" => relate::<f64>(accepted),
        _ => return None,
    })
}

/// The outcomes for which a relation holds.
fn accepted(relation: &str) -> Option<u8> {
    Some(match relation {
        "f" => 0,
        "lt" => LESS,
        "eq" => EQUAL,
        "le" => LESS | EQUAL,
        "gt" => GREATER,
        "lg" | "ne" => LESS | GREATER,
        "ge" => GREATER | EQUAL,
        "o" => LESS | EQUAL | GREATER,
        "u" => UNORDERED,
        "t" | "tru" => !0,
        _ => !accepted(relation.strip_prefix('n')?)?,
    })
}

fn relate<T: Value + PartialOrd>(accepted: u8) -> Operation {
    // A relation that accepts NaN is the negation of one that does not.
    let negated = accepted & UNORDERED != 0;
    let [less, equal, greater] =
        [LESS, EQUAL, GREATER].map(|outcome| (accepted & outcome != 0) != negated);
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
