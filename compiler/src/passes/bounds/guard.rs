//! Makes an access conditional on its check, so that a bad one never reaches memory.

use hipsan_abi::finding::STAND_IN_POINTER;

use crate::analysis::access::PROBE;
use crate::analysis::pointer::Address;
use crate::ir::{Builder, Opcode, Predicate, Value};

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

/// What a skipped access yields: zero, but see [`STAND_IN_POINTER`]; and an exchange succeeds, or
/// its loop would never end.
fn stand_in(instruction: Value, builder: &Builder) -> Value {
    let zero = instruction.ty().zero();
    let module = builder.module;
    if instruction.is(Opcode::LLVMLoad) && zero.ty().is_pointer() && module.size_of(zero.ty()) == 8
    {
        let stand_in = module.i64(STAND_IN_POINTER).constant_pointer(zero.ty());
        // Taking the address of a local array would keep it out of registers. And where a pointer
        // from a kernel's `byval` argument meets a choice of constants, LLVM 22's NVPTX crashes.
        let anchor = Address::of(module, instruction.operand(0)).anchor;
        if anchor.is(Opcode::LLVMAlloca)
            || anchor.is_argument() && anchor.argument_type_attribute("byval").is_some()
        {
            return stand_in;
        }
        let high =
            builder.shift_right(builder.flat_address(instruction.operand(0)), module.i64(32));
        let again = builder.compare(
            Predicate::LLVMIntEQ,
            high,
            module.i64(STAND_IN_POINTER >> 32),
        );
        return builder.select(again, zero, stand_in);
    }
    if !instruction.is(Opcode::LLVMAtomicCmpXchg) {
        return zero;
    }
    let as_expected = builder.insert_value(zero, instruction.operand(1), 0);
    builder.insert_value(as_expected, builder.module.int(1).constant(1), 1)
}
