//! Emits what a lookup needs to find the base cache: its address, and the mask for offsets into it.
//!
//! The module's binding has both. But a pointer that comes from a table among the arguments has passed
//! a test with the host's answers, and the load of those can bring both along.

use std::mem::offset_of;

use hipsan_abi::state::Binding;

use super::questions::{Argument, find_cache};
use crate::analysis::pointer::Address;
use crate::info::Info;
use crate::ir::{Builder, Opcode, Value};
use crate::state::load_binding;
use crate::target::Target;

/// On a load that runs only if the host's answers are sealed.
const SEALED: &str = "hipsan.sealed";

#[derive(Clone, Copy)]
pub(super) struct Cache {
    /// An `i64`.
    pub(super) address: Value,
    /// An `i32`.
    pub(super) mask: Value,
}

/// Call it for the load of a pointer whose check a fork has passed.
pub(super) fn note_tested_load(load: Value) {
    let module = load.function().module();
    if Argument::of(module, Address::of(module, load.operand(0)).anchor).is_some() {
        load.set_metadata(SEALED, &[]);
    }
}

impl Cache {
    pub(super) fn from_binding(builder: &Builder, target: Target) -> Self {
        const _: () = assert!(offset_of!(Binding, cache_mask) == offset_of!(Binding, cache) + 8);
        let (word, half) = (builder.module.int(64), builder.module.int(32));
        // Each load of its own would compute the variable's address anew.
        let both = load_binding(builder, target, offset_of!(Binding, cache), half.vector(4));
        both.set_alignment(align_of::<Binding>() as u64);
        Self {
            address: builder.element(both, word, 0),
            mask: builder.element(both, half, 2),
        }
    }

    /// For a `root` that is loaded on both sides of a fork. The values are there where those sides meet.
    pub(super) fn from_answers(root: Value, info: &mut Info) -> Option<Self> {
        let merge = root.is(Opcode::LLVMFreeze).then(|| root.operand(0))?;
        let choices = merge.is(Opcode::LLVMPHI).then(|| merge.operands())?;
        let is_sealed = |it: &Value| it.is_instruction() && it.metadata(SEALED).is_some();
        if !choices.iter().any(is_sealed) {
            return None;
        }
        let on_side = |(index, choice): (usize, &Value)| {
            let side = merge.incoming_block(index);
            let builder = Builder::before(side.terminator());
            if !is_sealed(choice) {
                return (Self::from_binding(&builder, Target::Amdgcn), side);
            }
            // Before the fork, one load takes them and the answers that it tests.
            let fork = side.only_way_in().unwrap_or(side.terminator());
            let builder = Builder::before(fork);
            let [address, mask] = find_cache(info, fork);
            let mask = builder.resize(mask, builder.module.int(32));
            for part in [address, mask] {
                Target::Amdgcn.pin(&builder, part);
            }
            (Self { address, mask }, side)
        };
        let sides = Vec::from_iter(choices.iter().enumerate().map(on_side));
        let phi = |part: fn(Self) -> Value| {
            let incoming = Vec::from_iter(sides.iter().map(|&(it, side)| (part(it), side)));
            Builder::before(merge).phi(incoming[0].0.ty(), &incoming)
        };
        Some(Self {
            address: phi(|it| it.address),
            mask: phi(|it| it.mask),
        })
    }
}
