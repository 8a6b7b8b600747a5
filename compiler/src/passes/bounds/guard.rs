//! Makes an access conditional on its check, so that a bad one never reaches memory.

use hipsan_abi::finding::STAND_IN_POINTER;

use crate::analysis::arguments::is_kernel_argument;
use crate::analysis::pointer::Address;
use crate::analysis::probe::Probe;
use crate::context::Context;
use crate::ir::{Block, Builder, Opcode, Predicate, Value};
use crate::target::{Target, space};

const SKIPPABLE: &str = "hipsan.skippable";

pub(super) struct Guard {
    pub(super) instruction: Value,
    /// Whether the inline comparison held.
    pub(super) passed: Value,
    /// The instructions that compute `verdict`, and that only need to run if it did not.
    pub(super) cold: Vec<Value>,
    /// Whether the access may go ahead. For a group, a bit for each member.
    pub(super) verdict: Value,
}

impl Guard {
    pub(super) fn apply(self) {
        let Self {
            instruction,
            passed,
            cold,
            verdict,
        } = self;
        let move_cold = |at| cold.iter().for_each(|value| value.move_before(at));
        // Replaces a probe with all ones, or with the verdict if the comparison has failed.
        let judge_unless_passed = || {
            if passed.is_zero() {
                return instruction.replace_with(verdict);
            }
            let head = instruction.block();
            let back = instruction.add_cold_block_unless(passed);
            move_cold(back);
            let all = verdict.ty().constant(u64::MAX);
            let incoming = [(all, head), (verdict, back.block())];
            instruction.replace_with(Builder::before(instruction).phi(all.ty(), &incoming));
        };
        match Probe::of(instruction) {
            Some(Probe::Range | Probe::Sweep) => instruction.replace_with(passed),
            Some(Probe::Group | Probe::Proxy) => judge_unless_passed(),
            None => {
                let (head, access, tail) = instruction.isolate();
                let judge = head.function().append_block();
                Builder::replacing_terminator(head).branch_likely(passed, access, judge);
                let builder = Builder::at_end(judge, instruction.debug_location());
                move_cold(builder.branch(verdict, access, tail));
                merge_stand_in(instruction, judge, tail);
            }
        }
    }
}

pub(in crate::passes) fn skip_unless(condition: Value, instruction: Value) {
    let (head, access, tail) = instruction.isolate();
    // With this, the back end mostly spares the jump that is taken when no lane is left.
    Builder::replacing_terminator(head).branch_likely(condition, access, tail);
    merge_stand_in(instruction, head, tail);
}

/// As [`skip_unless`], for a `condition` that tests bits of a group's verdicts. `shim/skips.cpp` can
/// then mask the access's lanes in place of the branch.
pub(super) fn mask_unless(condition: Value, access: Value) {
    access.set_metadata(SKIPPABLE, &[]);
    skip_unless(condition, access);
}

/// For a load that [cannot fault](cannot_fault). It is made anyway, and gives what a skipped one would.
pub(super) fn discard_unless(condition: Value, load: Value) {
    let users = load.users();
    let result = Builder::before(load.next()).select(condition, load, load.ty().zero());
    users.iter().for_each(|it| it.replace_operand(load, result));
}

/// Whether this is a load that is harmless at any address, as those of AMD's LDS are.
pub(super) fn cannot_fault(context: &Context, access: Value) -> bool {
    context.target == Target::Amdgcn
        && access.is(Opcode::LLVMLoad)
        && !(access.is_atomic() || access.is_volatile() || access.ty().is_pointer())
        && access.metadata("range").is_none()
        && !context.passes.lower_lds()
        && access.operand(0).address_space() == Some(space::SHARED)
}

/// `skipping` branches to `tail` past the instruction.
fn merge_stand_in(instruction: Value, skipping: Block, tail: Block) {
    if instruction.ty().is_void() {
        return;
    }
    let result = Builder::before(tail.first()).phi(instruction.ty(), &[]);
    instruction.replace_uses_with(result);
    result.add_incoming(instruction, instruction.block());
    let builder = Builder::before(skipping.terminator());
    result.add_incoming(stand_in(instruction, &builder), skipping);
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
        // No loop comes back to a kernel's argument.
        let anchor = Address::of(module, instruction.operand(0)).anchor;
        if anchor.is(Opcode::LLVMAlloca)
            || is_kernel_argument(module, anchor)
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
