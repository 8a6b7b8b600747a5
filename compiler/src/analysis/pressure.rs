//! Estimates how many registers a function needs.

use std::collections::{HashMap, HashSet};

use super::arguments::is_kernel_argument;
use crate::ir::{Block, Opcode, Value};

/// The most 32-bit words that the function's instructions keep alive at once. Arguments are left
/// out, since a kernel reads its own from constant memory.
pub(crate) fn peak_live_words(function: Value) -> u64 {
    let module = function.module();
    // A constant offset becomes part of the access, and a comparison's result lives in a predicate.
    let is_folded = |value: &Value| {
        value.is(Opcode::LLVMGetElementPtr)
            && value.operands()[1..]
                .iter()
                .all(|index| index.is_constant())
    };
    let words = |value: &Value| match value.ty() {
        _ if is_folded(value) || is_free_to_read(*value) => 0,
        ty if ty == module.int(1) || !ty.has_fixed_size() => 0,
        ty => module.size_of(ty).div_ceil(4),
    };
    let mut peak = 0;
    for (block, mut live) in live_at_ends(function) {
        let mut total: u64 = live.iter().map(words).sum();
        for instruction in block.instructions().into_iter().rev() {
            peak = peak.max(total);
            if instruction.is(Opcode::LLVMPHI) {
                break;
            }
            total -= live.take(&instruction).map_or(0, |value| words(&value));
            let operands = instruction
                .operands()
                .into_iter()
                .filter(|operand| operand.is_instruction());
            total += operands
                .filter(|&operand| live.insert(operand))
                .map(|value| words(&value))
                .sum::<u64>();
        }
    }
    peak
}

/// ptxas reads constants, arguments and the thread's numbers anew where it needs them.
pub(crate) fn is_free_to_read(value: Value) -> bool {
    if !value.is_instruction() || value.is(Opcode::LLVMAlloca) {
        return true;
    }
    let is_cast = value.is_pointer_cast() || value.is(Opcode::LLVMPtrToInt);
    let module = value.function().module();
    is_cast && is_free_to_read(value.operand(0))
        || is_kernel_argument(module, value)
        || is_special_register(value)
}

pub(crate) fn is_special_register(value: Value) -> bool {
    value.calls("llvm.nvvm.read.ptx.sreg.")
}

pub(crate) fn live_at_ends(function: Value) -> HashMap<Block, HashSet<Value>> {
    let mut predecessors = HashMap::<Block, Vec<Block>>::new();
    let mut live = HashMap::new();
    for block in function.blocks() {
        live.insert(block, HashSet::new());
        block
            .successors()
            .into_iter()
            .for_each(|next| predecessors.entry(next).or_default().push(block));
    }
    let before = |block| predecessors.get(&block).into_iter().flatten().copied();
    for user in function.instructions() {
        for (index, value) in user
            .operands()
            .into_iter()
            .enumerate()
            .filter(|(_, value)| value.is_instruction())
        {
            let mut pending: Vec<_> = match user.is(Opcode::LLVMPHI) {
                true => vec![user.incoming_block(index)],
                false if user.block() == value.block() => continue,
                false => before(user.block()).collect(),
            };
            while let Some(block) = pending.pop() {
                if live.entry(block).or_default().insert(value) && block != value.block() {
                    pending.extend(before(block));
                }
            }
        }
    }
    live
}
