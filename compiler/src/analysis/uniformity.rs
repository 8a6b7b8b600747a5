//! Notes the accesses that all lanes of a wave make to one address.
//!
//! What such a load gives lives in a scalar register, and so does all that is computed from it. The
//! checks must not take that away: a call's result counts as different in each lane, and a branch on
//! it would make the load's result so too.

use crate::analysis::access::Access;
use crate::analysis::arguments::is_kernel_argument;
use crate::analysis::pointer::Address;
use crate::ir::Opcode::{LLVMFreeze, LLVMICmp, LLVMLoad, LLVMSelect};
use crate::ir::{Module, Value};
use crate::target::space;

const UNIFORM: &str = "hipsan.uniform";

pub(crate) fn note(function: Value, accesses: impl Iterator<Item = Access>) {
    // One address on the stack is another object in each lane, and a flat address may be there.
    let is_shared_by_lanes = |access: &Access| {
        let spaces = [space::GLOBAL, space::CONSTANT, space::SHARED].map(Some);
        spaces.contains(&access.pointer().address_space())
    };
    let operands: Vec<_> = accesses
        .filter(|access| !access.instruction.is_call() && is_shared_by_lanes(access))
        .map(|access| (access.instruction, access.operand))
        .collect();
    for (&(access, _), is_uniform) in operands.iter().zip(function.are_uniform(&operands)) {
        if is_uniform {
            note_one(access);
        }
    }
}

pub(crate) fn note_one(instruction: Value) {
    instruction.set_metadata(UNIFORM, &[]);
}

pub(crate) fn is_noted(instruction: Value) -> bool {
    instruction.metadata(UNIFORM).is_some()
}

/// Whether an integer is computed from constants, the block's number and a kernel's arguments alone. Scalar instructions
/// then do that, and the back end takes them out of loops.
pub(crate) fn follows_from_arguments(module: Module, value: Value) -> bool {
    const MAX_STEPS: usize = 32;
    let mut pending = vec![value];
    for _ in 0..MAX_STEPS {
        match pending.pop() {
            None => return true,
            Some(it) if it.is_constant() || is_kernel_argument(module, it) => {}
            Some(it) if it.calls("llvm.amdgcn.workgroup.id.") || is_of_launch(module, it) => {}
            Some(it)
                if it.is_arithmetic()
                    || [LLVMSelect, LLVMICmp, LLVMFreeze]
                        .iter()
                        .any(|&kind| it.is(kind)) =>
            {
                pending.extend(it.operands());
            }
            Some(_) => return false,
        }
    }
    false
}

/// Whether this is one of the hidden arguments, or of the answers after them.
pub(crate) fn is_of_launch(module: Module, value: Value) -> bool {
    value.is(LLVMLoad) && {
        let Address { anchor, terms, .. } = Address::of(module, value.operand(0));
        let blocks = [
            "llvm.amdgcn.implicitarg.ptr",
            "llvm.amdgcn.kernarg.segment.ptr",
        ];
        terms.is_empty() && blocks.iter().any(|name| anchor.calls(name))
    }
}

/// Whether a root is known to be the same in every lane.
pub(crate) fn is_uniform_root(module: Module, root: Value) -> bool {
    is_kernel_argument(module, root)
        || matches!(root.opcode(), Some(LLVMLoad | LLVMFreeze))
            && root.is_instruction()
            && is_noted(root)
}
