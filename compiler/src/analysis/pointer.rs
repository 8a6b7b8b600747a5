//! A pointer as an offset from another, and where it goes from there.

use std::collections::HashSet;
use std::ops::{Range, RangeInclusive};

use crate::analysis::access::Access;
use crate::ir::{Builder, Module, Opcode, Type, Value};

/// The longest chain of `getelementptr`s that is followed. What is left counts as a root.
const MAX_STEPS: usize = 1 << 12;

/// A pointer as `anchor + constant + the sum of index * scale`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    /// A root, or a phi or select that merges other addresses.
    pub(crate) anchor: Value,
    pub(crate) constant: i64,
    pub(crate) terms: Vec<(Value, i64)>,
}

impl Address {
    pub(crate) fn of(module: Module, pointer: Value) -> Self {
        let mut address = Self {
            anchor: pointer,
            constant: 0,
            terms: Vec::new(),
        };
        // In unreachable code a pointer can be derived from itself.
        for _ in 0..MAX_STEPS {
            address.anchor = address.anchor.without_casts();
            let gep = Some(address.anchor).filter(|anchor| anchor.is(Opcode::LLVMGetElementPtr));
            let Some((constant, terms)) = gep.and_then(|gep| module.gep_terms(gep)) else {
                return address;
            };
            address.constant = address.constant.wrapping_add(constant);
            address.terms.splice(0..0, terms);
            address.anchor = address.anchor.operand(0);
        }
        address
    }

    /// Emits `start` plus the offset from the anchor, in the integer type `ty`.
    pub(crate) fn emit_offset(&self, builder: &Builder, start: Value, ty: Type) -> Value {
        let add_term = |sum, &(index, scale): &(Value, i64)| {
            let index = builder.resize_signed(index, ty);
            let scaled = match scale {
                1 => index,
                2.. if scale.count_ones() == 1 && scale.ilog2() < ty.bits() => {
                    builder.shift_left(index, ty.constant(scale.ilog2().into()))
                }
                _ => builder.mul(index, ty.constant(scale as u64)),
            };
            builder.add(sum, scaled)
        };
        let variable = self
            .terms
            .iter()
            .fold(builder.resize_signed(start, ty), add_term);
        builder.add(variable, ty.constant(self.constant as u64))
    }

    /// Emits the pointer, as a `ty`.
    pub(crate) fn emit(&self, builder: &Builder, ty: Type) -> Value {
        let anchor = builder.cast(self.anchor, ty);
        let step =
            |pointer, &(index, scale): &(Value, i64)| builder.scaled_offset(pointer, index, scale);
        let constant = builder
            .module
            .address_type(anchor)
            .constant(self.constant as u64);
        builder.offset(self.terms.iter().fold(anchor, step), constant)
    }

    /// Whether `length` bytes here certainly lie within the first `size` bytes from the anchor.
    pub(crate) fn is_within(&self, module: Module, length: u64, size: u64) -> bool {
        self.is_within_given(|index| module.signed_range(index), length, 0..size.into())
    }

    /// The same, with `range` and `inside` as in `shift`.
    pub(crate) fn is_within_given(
        &self,
        range: impl Fn(Value) -> (i64, i64),
        length: u64,
        inside: Range<i128>,
    ) -> bool {
        let here = self.shift(inside, range);
        here.start <= 0 && i128::from(length) <= here.end
    }

    /// Given the offsets from the anchor that lie in its object, those from here that certainly do.
    /// `range` gives the least and the greatest value of an index.
    pub(super) fn shift(
        &self,
        inside: Range<i128>,
        range: impl Fn(Value) -> (i64, i64),
    ) -> Range<i128> {
        let (least, most) = self.offsets(range).into_inner();
        inside.start.saturating_sub(least)..inside.end.saturating_sub(most)
    }

    /// The offsets from the anchor that this may have, with `range` as in `shift`.
    pub(crate) fn offsets(&self, range: impl Fn(Value) -> (i64, i64)) -> RangeInclusive<i128> {
        let (mut least, mut most) = (i128::from(self.constant), i128::from(self.constant));
        for &(index, scale) in &self.terms {
            let (min, max) = range(index);
            let [a, b] = [min, max].map(|end| i128::from(end) * i128::from(scale));
            (least, most) = (
                least.saturating_add(a.min(b)),
                most.saturating_add(a.max(b)),
            );
        }
        least..=most
    }

    /// The same address, with what is added to its indices moved to its constant.
    pub(crate) fn with_bare_indices(&self, module: Module) -> Self {
        let mut bare = self.clone();
        for (index, scale) in &mut bare.terms {
            while let Some(added) = added_constant(module, *index) {
                bare.constant = bare.constant.wrapping_add(added.wrapping_mul(*scale));
                *index = index.operand(0);
            }
        }
        bare
    }

    pub(super) fn trailing_zeros(&self, module: Module) -> u32 {
        let of_term =
            |&(index, scale): &(Value, i64)| module.trailing_zeros(index) + scale.trailing_zeros();
        self.terms
            .iter()
            .map(of_term)
            .fold(self.constant.trailing_zeros(), u32::min)
    }
}

/// What `sum` adds to its first operand, if that is a constant and the sum cannot wrap.
fn added_constant(module: Module, sum: Value) -> Option<i64> {
    let is_sum = sum.is_instruction() && (sum.is(Opcode::LLVMAdd) || sum.is_disjoint());
    let added = is_sum.then(|| sum.operand(1).as_integer())??;
    let (least, most) = module.signed_range(sum.operand(0));
    let limit = 1i128 << (sum.ty().bits().min(64) - 1);
    let fits = |end: i64| (-limit..limit).contains(&(i128::from(end) + i128::from(added)));
    (fits(least) && fits(most)).then_some(added)
}

pub(crate) fn is_merge(value: Value) -> bool {
    matches!(value.opcode(), Some(Opcode::LLVMPHI | Opcode::LLVMSelect))
}

/// Each use of `root` or of a pointer derived from it, other than to derive another, as the user
/// and the pointer that it uses.
pub(crate) fn final_uses(root: Value) -> Vec<(Value, Value)> {
    let (mut pending, mut seen, mut uses) = (vec![root], HashSet::from([root]), Vec::new());
    while let Some(pointer) = pending.pop() {
        for user in pointer.users() {
            let derives = user.is_pointer_cast()
                || user.is(Opcode::LLVMGetElementPtr) && user.ty().is_pointer()
                || is_merge(user);
            if !derives {
                uses.push((user, pointer));
            } else if seen.insert(user) {
                pending.push(user);
            }
        }
    }
    uses
}

/// The users through which the address of `root` gets to where it cannot be traced back.
pub(crate) fn escapes(root: Value) -> impl Iterator<Item = Value> {
    escaping_uses(root).map(|(user, _)| user)
}

/// The same users, each with the pointer that it is given.
pub(crate) fn escaping_uses(root: Value) -> impl Iterator<Item = (Value, Value)> {
    let keeps_it = |user: Value, pointer: Value| {
        if !user.is_instruction() {
            return false;
        }
        let as_address = Access::all_of(user)
            .iter()
            .filter(|access| access.pointer() == pointer)
            .count();
        user.is(Opcode::LLVMICmp)
            || ["llvm.lifetime.", "llvm.invariant.", "llvm.assume"]
                .iter()
                .any(|name| user.calls(name))
            || as_address
                == user
                    .operands()
                    .iter()
                    .filter(|&&operand| operand == pointer)
                    .count()
    };
    final_uses(root)
        .into_iter()
        .filter(move |&(user, pointer)| !keeps_it(user, pointer))
}
