//! Makes an access conditional on its check, so that a bad one never reaches memory.

use crate::analysis::access::PROBE;
use crate::ir::{Builder, Opcode, Value};

pub(super) struct Guard {
    pub(super) instruction: Value,
    /// Whether the inline comparison held.
    pub(super) passed: Value,
    /// The instructions that compute `allowed`, and that only need to run if it did not.
    pub(super) cold: Vec<Value>,
    pub(super) allowed: Value,
}

impl Guard {
    pub(super) fn apply(self) {
        let Self {
            instruction,
            passed,
            cold,
            allowed,
        } = self;
        if instruction.calls(PROBE) {
            return instruction.replace_with(passed);
        }
        let head = instruction.block();
        let access = instruction.split_block_here();
        let rest = instruction.next();
        let tail = rest.split_block_here();
        let judge = head.function().append_block();
        Builder::replacing_terminator(head).branch_likely(passed, access, judge);
        let verdict =
            Builder::at_end(judge, instruction.debug_location()).branch(allowed, access, tail);
        cold.into_iter()
            .for_each(|value| value.move_before(verdict));
        if !instruction.ty().is_void() {
            let result = Builder::before(rest).phi(instruction.ty(), &[]);
            instruction.replace_uses_with(result);
            result.add_incoming(instruction, access);
            result.add_incoming(stand_in(instruction, &Builder::before(verdict)), judge);
        }
    }
}

/// What a skipped access yields: zero, but an exchange succeeds, or its loop would never end.
fn stand_in(instruction: Value, builder: &Builder) -> Value {
    let zero = instruction.ty().zero();
    if !instruction.is(Opcode::LLVMAtomicCmpXchg) {
        return zero;
    }
    let as_expected = builder.insert_value(zero, instruction.operand(1), 0);
    builder.insert_value(as_expected, builder.module.int(1).constant(1), 1)
}
