//! Integers multiplied out, so that two which differ by a multiple of some stride can be told to.
//!
//! Unrolled code reaches `(row + 1) * stride` and `(row + 2) * stride`. Both are `row * stride` and
//! some number of `stride`s. Such sums are exact in the integer's own width, wrapping as it does.

use std::collections::{BTreeMap, HashMap};

use super::linear::Widening;
use crate::ir::{Builder, Opcode, Type, Value};

const MAX_DEPTH: u32 = 16;
const MAX_PRODUCTS: usize = 12;
const MAX_FACTORS: usize = 3;

/// A value that is not taken apart.
type Atom = (Value, Widening);

/// The numbers of its factors, in order. With none it is one.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Product(Vec<usize>);

/// A sum of products, each with its coefficient.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Polynomial(BTreeMap<Product, i64>);

/// Those of one function.
#[derive(Default)]
pub(crate) struct Polynomials {
    atoms: Vec<Atom>,
    numbers: HashMap<Atom, usize>,
    known: HashMap<Value, Polynomial>,
}

impl Polynomial {
    fn constant(value: i64) -> Self {
        Self::default().plus(&Self([(Product::default(), value)].into()), 1)
    }

    /// Adds `factor` times `other`.
    pub(crate) fn plus(mut self, other: &Self, factor: i64) -> Self {
        for (product, coefficient) in &other.0 {
            let sum = self.0.entry(product.clone()).or_default();
            *sum = sum.wrapping_add(coefficient.wrapping_mul(factor));
        }
        self.0.retain(|_, coefficient| *coefficient != 0);
        self
    }

    fn times(&self, other: &Self) -> Self {
        let mut result = Self::default();
        for (Product(left), &factor) in &self.0 {
            for (Product(right), &coefficient) in &other.0 {
                let mut atoms = [&left[..], right].concat();
                atoms.sort_unstable();
                result = result.plus(&Self([(Product(atoms), coefficient)].into()), factor);
            }
        }
        result
    }

    /// All but the constant.
    pub(crate) fn products(&self) -> impl Iterator<Item = &Product> {
        self.0.keys().filter(|product| !product.0.is_empty())
    }

    /// Takes a product out, and gives its coefficient.
    pub(crate) fn take(&mut self, product: &Product) -> i64 {
        self.0.remove(product).unwrap_or(0)
    }

    fn is_small(&self) -> bool {
        self.0.len() <= MAX_PRODUCTS && self.0.keys().all(|it| it.0.len() <= MAX_FACTORS)
    }
}

impl Polynomials {
    /// With a widening, the value counts as it is.
    pub(crate) fn of(&mut self, value: Value, widening: Widening) -> Polynomial {
        match widening {
            Widening::None => self.expand(value, MAX_DEPTH),
            _ => self.atom((value, widening)),
        }
    }

    pub(crate) fn factors(&self, product: &Product) -> impl Iterator<Item = Value> {
        product.0.iter().map(|&number| self.atoms[number].0)
    }

    pub(crate) fn emit(&self, builder: &Builder, product: &Product, times: i64, ty: Type) -> Value {
        let factors = product.0.iter().map(|&number| self.atoms[number]);
        factors.fold(ty.constant(times as u64), |all, (value, widening)| {
            builder.mul(widening.emit(builder, value, ty), all)
        })
    }

    fn atom(&mut self, atom: Atom) -> Polynomial {
        let number = *self.numbers.entry(atom).or_insert_with(|| {
            self.atoms.push(atom);
            self.atoms.len() - 1
        });
        Polynomial([(Product(vec![number]), 1)].into())
    }

    fn expand(&mut self, value: Value, depth: u32) -> Polynomial {
        if let Some(known) = self.known.get(&value) {
            return known.clone();
        }
        let expanded = match value.as_integer() {
            Some(constant) => Some(Polynomial::constant(constant)),
            None if depth > 0 && value.is_instruction() => self.by_operands(value, depth - 1),
            None => None,
        };
        let expanded = expanded.filter(Polynomial::is_small);
        let polynomial = expanded.unwrap_or_else(|| self.atom((value, Widening::None)));
        self.known.insert(value, polynomial.clone());
        polynomial
    }

    fn by_operands(&mut self, value: Value, depth: u32) -> Option<Polynomial> {
        use Opcode::*;
        let mut operand = |index| self.expand(value.operand(index), depth);
        Some(match value.opcode()? {
            LLVMOr if value.is_disjoint() => operand(0).plus(&operand(1), 1),
            LLVMAdd => operand(0).plus(&operand(1), 1),
            LLVMSub => operand(0).plus(&operand(1), -1),
            LLVMMul => operand(0).times(&operand(1)),
            LLVMShl => {
                let bits = value
                    .operand(1)
                    .as_integer()
                    .filter(|it| (0..63).contains(it))?;
                Polynomial::default().plus(&operand(0), 1 << bits)
            }
            LLVMSExt => self.atom((value.operand(0), Widening::Signed)),
            LLVMZExt => self.atom((value.operand(0), Widening::Unsigned)),
            _ => return None,
        })
    }
}
