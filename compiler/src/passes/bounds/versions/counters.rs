//! Hides the counters of some loops from LLVM's strength reduction.
//!
//! In one block, it has each address of an unrolled loop follow from the one before. Across forks it
//! cannot, and instead computes a part of each before the loop, which takes a register for each. And in
//! a loop that only runs when its test has failed, it takes time and registers for no gain.

use std::collections::HashSet;

use crate::ir::{Block, Builder, Loops, Opcode, Value};

const MIN_FORKS: usize = 12;

pub(in crate::passes::bounds) fn hide_in_long_loops(forks: &[Value]) {
    if forks.len() < MIN_FORKS {
        return;
    }
    let function = forks[0].function();
    let forking = HashSet::<_>::from_iter(forks.iter().map(|fork| fork.block()));
    let loops = Loops::of(function);
    let long = loops.innermost().filter(|each| {
        let own = each.blocks.iter().filter(|block| forking.contains(block));
        own.count() >= MIN_FORKS
    });
    for (preheader, header) in Vec::from_iter(long.map(|it| (it.preheader, it.blocks[0]))) {
        let before = Builder::before(preheader.terminator());
        let zero = before.hide(function.module().i32(0), "=s,0");
        hide(header, |builder, counter| {
            builder.xor(counter, before.resize(zero, counter.ty()))
        });
    }
}

pub(in crate::passes::bounds) fn hide_in_slow_loop(header: Block) {
    hide(header, Builder::freeze);
}

fn hide(header: Block, disguise: impl Fn(&Builder, Value) -> Value) {
    let (module, builder) = (
        header.function().module(),
        Builder::before(header.first_after_phis()),
    );
    let is_counter = |phi: &Value| {
        phi.is(Opcode::LLVMPHI)
            && [32, 64].map(|bits| module.int(bits)).contains(&phi.ty())
            && phi
                .operands()
                .iter()
                .any(|it| it.is(Opcode::LLVMAdd) && it.operand(0) == *phi)
    };
    for counter in header.instructions().into_iter().filter(is_counter) {
        let users = counter.users();
        let hidden = disguise(&builder, counter);
        users
            .into_iter()
            .for_each(|user| user.replace_operand(counter, hidden));
    }
}
