//! The loop for each function that a lane can compute.

use super::operation::{Operation, ternary};
use super::{compare, convert, dot, float, integer};
use crate::decode::{Function, Kind};
use crate::lanes::apply_truth_table;

pub(super) fn operation(function: Function) -> Operation {
    match function {
        Function::Integer(function) => integer::operation(function),
        Function::Saturating(function) => integer::saturating(function),
        Function::TruthTable(table, kind) => {
            let apply = move |a: u32, b: u32, c: u32| apply_truth_table(table, [a, b, c]);
            match kind {
                Kind::B16 => ternary(move |a: u16, b: u16, c: u16| {
                    apply(a.into(), b.into(), c.into()) as u16
                }),
                _ => ternary(apply),
            }
        }
        Function::Float(function, precision) => float::operation(function, precision),
        Function::Special(function) => float::special(function),
        Function::Convert(function) => convert::operation(function),
        Function::Widen(format) => convert::widen(format),
        Function::Compare(relation, number) => compare::relation(relation, number),
        Function::Class(precision) => compare::class(precision),
        Function::Dot(function) => dot::operation(function),
    }
}

#[cfg(test)]
mod tests {
    use hipsan_abi::gpus::Fp8Encoding;

    use super::*;
    use crate::decode::{Convert, Float, Integer, Precision, Saturating, Special};
    use crate::number::SmallFloat;

    #[test]
    fn each_closure_has_the_signature_that_its_row_states() {
        let format = SmallFloat::named("fp8", Fp8Encoding::Ocp).unwrap();
        let mut all = Vec::from_iter(Integer::EVERY.iter().map(|&it| Function::Integer(it)));
        all.extend(Saturating::EVERY.iter().map(|&it| Function::Saturating(it)));
        all.extend(Special::EVERY.iter().map(|&it| Function::Special(it)));
        all.extend(Convert::EVERY.iter().map(|&it| Function::Convert(it)));
        all.push(Function::Widen(format));
        for precision in [Precision::Half, Precision::Single, Precision::Double] {
            all.extend(
                Float::EVERY
                    .iter()
                    .map(|&it| Function::Float(it, precision)),
            );
            all.push(Function::Class(precision));
        }
        for function in all {
            assert_eq!(
                operation(function).signature,
                function.signature(),
                "{function:?}"
            );
        }
    }
}
