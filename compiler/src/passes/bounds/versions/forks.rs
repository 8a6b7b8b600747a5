//! Finishes the branches that choose between code with checks and its copy without.

use std::collections::{HashMap, HashSet};
use std::mem::discriminant;

use super::conditions::Fork;
use super::implied;
use crate::analysis::uniformity::follows_from_arguments;
use crate::ir::{Builder, Module, Opcode, Predicate, Value};
use crate::target::Target;

/// The tests that several values can share.
#[derive(Clone, Copy, PartialEq)]
enum Test {
    /// An `i32` is below this.
    Below(Value),
    /// It has none of these bits.
    Lacks(Value),
}

/// Makes all lanes take each of a function's forks the same way, or agree on a family's result. This
/// waits until their probes have become comparisons.
pub(in crate::passes::bounds) fn finish(target: Target, choices: &[Value]) {
    let Some(function) = choices.first().map(|choice| choice.function()) else {
        return;
    };
    let all = HashSet::from_iter(choices.iter().copied());
    let mut forks = Vec::from_iter(choices.iter().map(|&it| Fork::take_apart(it, &all)));
    if !function.has_attribute("optnone") {
        implied::drop_conditions(function, &mut forks);
    }
    let mut unfinished = HashMap::from_iter(forks.into_iter().map(|fork| (fork.choice, fork)));
    for &choice in choices {
        finish_one(target, choice, &mut unfinished);
    }
}

fn finish_one(target: Target, choice: Value, unfinished: &mut HashMap<Value, Fork>) {
    let Some(fork) = unfinished.remove(&choice) else {
        return;
    };
    for &earlier in &fork.earlier {
        finish_one(target, earlier, unfinished);
    }
    let builder = Builder::before(choice);
    let mut conditions = Vec::from_iter(fork.earlier.iter().map(|it| it.operand(0)));
    let mut shared = Vec::<(Test, Value)>::new();
    for condition in fork.conditions {
        let Some((test, value)) = Test::of(condition) else {
            conditions.push(condition);
            continue;
        };
        match shared.iter_mut().find(|it| it.0 == test) {
            Some((_, worst)) if *worst == value => {}
            Some((_, worst)) => *worst = test.worse(&builder, *worst, value),
            None => shared.push((test, value)),
        }
    }
    while let Some(&(test, value)) = shared.first() {
        let limits = shared.extract_if(.., |it| it.1 == value && it.0.is_like(test));
        let strictest = limits
            .map(|it| it.0)
            .reduce(|a, b| a.stricter(target, &builder, b));
        conditions.push(strictest.unwrap_or(test).emit(&builder, value));
    }
    let decision = match conditions[..] {
        [only] if target == Target::Amdgcn && is_scalar(builder.module, only) => {
            builder.function().add_attribute("hipsan-forks");
            only
        }
        _ => target.in_every_lane(&builder, &conditions),
    };
    choice.set_operand(0, decision);
}

/// Whether one scalar instruction decides it.
fn is_scalar(module: Module, condition: Value) -> bool {
    condition.predicate().is_some()
        && condition.operand(0).ty() == module.int(32)
        && follows_from_arguments(module, condition)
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

    /// A value that passes only if both do. One instruction finds that of three.
    fn worse(self, builder: &Builder, a: Value, b: Value) -> Value {
        match self {
            Self::Below(_) => builder.intrinsic("llvm.umax", &[a.ty()], &[a, b]),
            Self::Lacks(_) => builder.or(a, b),
        }
    }

    fn is_like(self, other: Self) -> bool {
        discriminant(&self) == discriminant(&other)
    }

    /// A test that passes only what both do. They are alike.
    fn stricter(self, target: Target, builder: &Builder, other: Self) -> Self {
        let (Self::Below(other) | Self::Lacks(other)) = other;
        match self {
            Self::Below(limit) => Self::Below(target.least(builder, limit, other)),
            Self::Lacks(bits) => Self::Lacks(builder.or(bits, other)),
        }
    }

    fn emit(self, builder: &Builder, value: Value) -> Value {
        match self {
            Self::Below(limit) => builder.compare(Predicate::LLVMIntULT, value, limit),
            Self::Lacks(bits) => builder.is_zero(builder.and(value, bits)),
        }
    }
}
