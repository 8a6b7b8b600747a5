//! An address multiplied out, so that two which differ by a constant can be told to.
//!
//! Unrolled code reaches `tile[(x | 16) * 3]` and `tile[x * 3]` through different indices. As sums
//! they are `3 * x + 48` and `3 * x`. Every step is exact, whatever the program's arithmetic does
//! when it overflows.

use crate::analysis::pointer::Address;
use crate::ir::{Builder, Module, Opcode, Type, Value};

const MAX_DEPTH: u32 = 6;

/// An address without its constant.
pub(crate) struct Linear {
    anchor: Value,
    terms: Vec<(Value, Widening, i64)>,
}

/// How a value gets to the width of an address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Widening {
    /// It has that width, and wraps as the address does.
    None,
    Signed,
    Unsigned,
}

impl Widening {
    pub(crate) fn emit(self, builder: &Builder, value: Value, ty: Type) -> Value {
        match self {
            Self::Signed => builder.resize_signed(value, ty),
            Self::None | Self::Unsigned => builder.resize(value, ty),
        }
    }
}

struct Expansion {
    module: Module,
    terms: Vec<(Value, Widening, i64)>,
    constant: i64,
}

impl Linear {
    /// Also returns the constant. `bits` is the address's width.
    pub(crate) fn of(module: Module, address: &Address, bits: u32) -> (Self, i64) {
        let mut sum = Expansion {
            module,
            terms: Vec::new(),
            constant: address.constant,
        };
        for &(index, scale) in &address.terms {
            let widening = match index.ty().bits() < bits {
                true => Widening::Signed,
                false => Widening::None,
            };
            sum.add(index, widening, scale, MAX_DEPTH);
        }
        let (anchor, terms) = (address.anchor, sum.terms);
        let unused = 64 - bits;
        (Self { anchor, terms }, sum.constant << unused >> unused)
    }

    /// Each with its scale.
    pub(crate) fn terms(&self) -> &[(Value, Widening, i64)] {
        &self.terms
    }
}

impl PartialEq for Linear {
    /// The order of the terms does not matter.
    fn eq(&self, other: &Self) -> bool {
        self.anchor == other.anchor
            && self.terms.len() == other.terms.len()
            && self.terms.iter().all(|term| other.terms.contains(term))
    }
}

impl Expansion {
    fn add(&mut self, value: Value, widening: Widening, scale: i64, depth: u32) {
        if let Some(constant) = widened_constant(value, widening) {
            self.constant = self.constant.wrapping_add(constant.wrapping_mul(scale));
        } else if let Some(parts) = self.parts(value, widening).filter(|_| depth > 0) {
            for (part, widening, factor) in parts {
                self.add(part, widening, scale.wrapping_mul(factor), depth - 1);
            }
        } else if let Some(term) = self
            .terms
            .iter_mut()
            .find(|it| (it.0, it.1) == (value, widening))
        {
            term.2 = term.2.wrapping_add(scale);
        } else {
            self.terms.push((value, widening, scale));
        }
    }

    /// The terms that `value` is the sum of.
    fn parts(&self, value: Value, widening: Widening) -> Option<Vec<(Value, Widening, i64)>> {
        use Opcode::*;
        let opcode = value.opcode().filter(|_| value.is_instruction())?;
        let factors = match opcode {
            LLVMSExt if widening != Widening::Unsigned => {
                return Some(vec![(value.operand(0), Widening::Signed, 1)]);
            }
            LLVMZExt => return Some(vec![(value.operand(0), Widening::Unsigned, 1)]),
            LLVMOr if value.is_disjoint() => {
                return Some(
                    value
                        .operands()
                        .into_iter()
                        .map(|part| (part, widening, 1))
                        .collect(),
                );
            }
            LLVMAdd => vec![1, 1],
            LLVMSub => vec![1, -1],
            LLVMMul => vec![value.operand(1).as_integer()?],
            LLVMShl => vec![
                1 << value
                    .operand(1)
                    .as_integer()
                    .filter(|by| (0..63).contains(by))?,
            ],
            _ => return None,
        };
        let parts = value.operands().into_iter().zip(factors);
        let parts: Vec<_> = parts
            .map(|(part, factor)| (part, widening, factor))
            .collect();
        (widening == Widening::None || self.cannot_wrap(&parts)).then_some(parts)
    }

    fn cannot_wrap(&self, parts: &[(Value, Widening, i64)]) -> bool {
        let (first, widening, _) = parts[0];
        let limit = 1i128 << (first.ty().bits() - 1);
        let floor = if widening == Widening::Signed {
            -limit
        } else {
            0
        };
        let (mut least, mut most) = (0, 0);
        for &(part, _, factor) in parts {
            let (min, max) = self.module.signed_range(part);
            if i128::from(min) < floor {
                return false;
            }
            let [a, b] = [min, max].map(|end| i128::from(end) * i128::from(factor));
            (least, most) = (least + a.min(b), most + a.max(b));
        }
        least >= floor && most < limit
    }
}

fn widened_constant(value: Value, widening: Widening) -> Option<i64> {
    value
        .as_integer()
        .filter(|&constant| constant >= 0 || widening != Widening::Unsigned)
}
