//! A fork, taken apart into its conditions.

use std::collections::HashSet;

use crate::ir::{Opcode, Predicate, Value};

/// A fork or a family's result.
pub(super) struct Fork {
    /// The branch, or the `freeze` that stands for the result. Its first operand decides.
    pub(super) choice: Value,
    /// All of these must hold in each lane.
    pub(super) conditions: Vec<Value>,
    /// And the forks with these choices must have passed.
    pub(super) earlier: Vec<Value>,
}

impl Fork {
    /// `all` has the choices of the function. This one is left undecided.
    pub(super) fn take_apart(choice: Value, all: &HashSet<Value>) -> Self {
        let mut fork = Self {
            choice,
            conditions: Vec::new(),
            earlier: Vec::new(),
        };
        let mut pending = vec![choice.operand(0)];
        // An analysis would conclude that the condition has failed for each lane that goes the slow way.
        choice.set_operand(0, choice.operand(0).ty().poison());
        while let Some(condition) = pending.pop() {
            if all.contains(&condition) {
                fork.rely_on(condition);
            } else if condition.is(Opcode::LLVMAnd) {
                pending.extend(condition.operands());
            } else if !fork.conditions.contains(&condition) {
                fork.conditions.push(condition);
            }
        }
        fork
    }

    pub(super) fn rely_on(&mut self, choice: Value) {
        if !self.earlier.contains(&choice) {
            self.earlier.push(choice);
        }
    }

    /// The conditions that hold a value below a constant.
    pub(super) fn limits(&self) -> impl Iterator<Item = Value> {
        self.conditions.iter().copied().filter(|condition| {
            condition.predicate() == Some(Predicate::LLVMIntULT)
                && condition.operand(1).as_integer().is_some()
        })
    }
}
