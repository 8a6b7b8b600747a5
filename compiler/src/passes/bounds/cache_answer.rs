//! Spares a lookup the load of the base cache's address.
//!
//! A pointer that comes from a table among the arguments has passed a test with the host's answers,
//! and the load of those can bring the address along.

use super::lookup::Cache;
use super::questions::{Argument, find_cache};
use crate::analysis::pointer::Address;
use crate::info::Info;
use crate::ir::{Builder, Opcode, Value};
use crate::target::Target;

/// On a load that runs only if the host's answers are sealed.
const SEALED: &str = "hipsan.sealed";

/// Call it for the load of a pointer whose check a fork has passed.
pub(super) fn note_tested_load(load: Value) {
    let module = load.function().module();
    if Argument::of(module, Address::of(module, load.operand(0)).anchor).is_some() {
        load.set_metadata(SEALED, &[]);
    }
}

/// For a `root` that is loaded on both sides of a fork. The values are there where those sides meet.
pub(super) fn beside(root: Value, info: &mut Info) -> Option<Cache> {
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
            return (Cache::from_binding(&builder, Target::Amdgcn), side);
        }
        // Before the fork, one load takes them and the answers that it tests.
        let fork = side.only_way_in().unwrap_or(side.terminator());
        let builder = Builder::before(fork);
        let [address, mask] = find_cache(info, fork);
        let mask = builder.resize(mask, builder.module.int(32));
        for part in [address, mask] {
            Target::Amdgcn.pin(&builder, part);
        }
        (Cache { address, mask }, side)
    };
    let sides = Vec::from_iter(choices.iter().enumerate().map(on_side));
    let phi = |part: fn(Cache) -> Value| {
        let incoming = Vec::from_iter(sides.iter().map(|&(it, side)| (part(it), side)));
        Builder::before(merge).phi(incoming[0].0.ty(), &incoming)
    };
    Some(Cache {
        address: phi(|it| it.address),
        mask: phi(|it| it.mask),
    })
}
