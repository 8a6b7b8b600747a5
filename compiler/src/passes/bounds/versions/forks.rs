//! Finishes the branches that choose between code with checks and its copy without.

use crate::ir::{Builder, Opcode, Predicate, Value};
use crate::target::Target;

/// The tests that several values can share.
#[derive(Clone, Copy, PartialEq)]
enum Test {
    /// An `i32` is below this.
    Below(Value),
    /// It has none of these bits.
    Lacks(Value),
}

/// Makes all lanes take a fork the same way, or agree on a family's result. This waits
/// until its probes have become comparisons.
pub(in crate::passes::bounds) fn finish(target: Target, fork: Value) {
    let builder = Builder::before(fork);
    let (mut conditions, mut tested) = (Vec::new(), Vec::new());
    for condition in conditions_of(fork) {
        match Test::of(condition) {
            Some(pair) => tested.push(pair),
            None => conditions.push(condition),
        }
    }
    let mut shared = Vec::<(Test, Value)>::new();
    for &(test, value) in &tested {
        if (tested.iter()).any(|&(other, of)| of == value && other.is_stricter_than(test)) {
            continue;
        }
        match shared.iter_mut().find(|it| it.0 == test) {
            Some((_, worst)) => *worst = test.worse(&builder, *worst, value),
            None => shared.push((test, value)),
        }
    }
    conditions.extend(shared.iter().map(|&(test, it)| test.emit(&builder, it)));
    fork.set_operand(0, target.in_every_lane(&builder, &conditions));
}

fn conditions_of(fork: Value) -> Vec<Value> {
    let (mut pending, mut conditions) = (vec![fork.operand(0)], Vec::new());
    while let Some(condition) = pending.pop() {
        // A frozen one is a family's result.
        match condition.is(Opcode::LLVMAnd) || condition.is(Opcode::LLVMFreeze) {
            true => pending.extend(condition.operands()),
            false if conditions.contains(&condition) => {}
            false => conditions.push(condition),
        }
    }
    conditions
}

impl Test {
    /// Also gives the value that is tested.
    fn of(condition: Value) -> Option<(Self, Value)> {
        let predicate = condition.predicate()?;
        let (left, right) = (condition.operand(0), condition.operand(1));
        match predicate {
            _ if left.ty() != condition.function().module().int(32) => None,
            Predicate::LLVMIntULT => Some((Self::Below(right), left)),
            Predicate::LLVMIntEQ if right.is_zero() && left.is(Opcode::LLVMAnd) => {
                Some((Self::Lacks(left.operand(1)), left.operand(0)))
            }
            _ => None,
        }
    }

    fn is_stricter_than(self, other: Self) -> bool {
        let limit = |test| match test {
            Self::Below(limit) => Some(Value::as_integer(limit)? as u32),
            Self::Lacks(_) => None,
        };
        limit(self).zip(limit(other)).is_some_and(|(a, b)| a < b)
    }

    /// A value that passes only if both do. One instruction finds that of three.
    fn worse(self, builder: &Builder, a: Value, b: Value) -> Value {
        match self {
            Self::Below(_) => builder.intrinsic("llvm.umax", &[a.ty()], &[a, b]),
            Self::Lacks(_) => builder.or(a, b),
        }
    }

    fn emit(self, builder: &Builder, value: Value) -> Value {
        match self {
            Self::Below(limit) => builder.compare(Predicate::LLVMIntULT, value, limit),
            Self::Lacks(bits) => builder.is_zero(builder.and(value, bits)),
        }
    }
}
