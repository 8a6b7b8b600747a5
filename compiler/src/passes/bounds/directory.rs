//! Has an NVIDIA kernel find the host's answers. [`hipsan_abi::directory`] has the idea.
//!
//! The tag is made of all the kernel's questions, so a placeholder stands for the answers' address
//! until the last check is in.

use std::collections::HashMap;
use std::mem::offset_of;

use hipsan_abi::answers::SEAL_BYTES;
use hipsan_abi::directory::{Hash, SLOT_BYTES, SLOT_SHIFT, WAYS};
use hipsan_abi::state::{Binding, ModuleState};

use crate::analysis::arguments::{copied_type, lay_out_parameters};
use crate::context::Context;
use crate::ir::{Builder, Predicate, Value};
use crate::state::{STATE_ALIGNMENT, load_binding};
use crate::target::{Target, is_kernel, space};

const PLACEHOLDER: &str = "__hipsan_answers";
/// What a kernel reads if its tag is not there.
const ZEROS: &str = "__hipsan_no_answers";

/// The two numbers of the answer at `offset` from the seal.
pub(super) fn read(offset: u32, bits: u32, at: Value) -> [Value; 2] {
    let module = at.function().module();
    // One load takes the first answers.
    let builder = Builder::for_use(at, offset - SEAL_BYTES < SLOT_BYTES);
    let answers = (module.variable(PLACEHOLDER))
        .unwrap_or_else(|| module.declare_variable(PLACEHOLDER, module.int(8), space::GLOBAL));
    // Unlike a constant, this belongs to one kernel.
    let answers = builder.freeze(answers);
    let start = offset - SEAL_BYTES;
    [start, start + bits / 8].map(|at| {
        let load = builder.invariant_load(module.int(bits), builder.field(answers, at as usize));
        load.set_alignment(1 << (at | SLOT_BYTES).trailing_zeros());
        load
    })
}

/// Replaces the placeholder with a search at the start of each kernel.
pub(in crate::passes) fn look_up(context: &mut Context) {
    let module = context.module;
    let Some(placeholder) = module.variable(PLACEHOLDER) else {
        return;
    };
    let kernels = Vec::from_iter(module.definitions().into_iter().filter(|&it| is_kernel(it)));
    let sizes = kernels
        .iter()
        .map(|&it| context.info.questions_of(it).bytes());
    let zeros = module.int(8).array(sizes.max().unwrap_or(0).into()).zero();
    let zeros = module.define_internal(ZEROS, zeros, space::GLOBAL);
    zeros.set_alignment(SLOT_BYTES.into());
    let mut found = HashMap::new();
    for user in placeholder.users() {
        let kernel = user.function();
        let answers = *found.entry(kernel).or_insert_with(|| {
            let hash = Hash::of(context.info.questions_of(kernel));
            let start = kernel.gather_static_allocas();
            search(start, emit_tag(&Builder::before(start), &hash), zeros)
        });
        user.replace_with(answers);
    }
    placeholder.erase_variable();
}

fn emit_tag(builder: &Builder, hash: &Hash) -> Value {
    let module = builder.module;
    let (word, half) = (module.int(64), module.int(32));
    let (mut lows, mut highs) = (module.i64(hash.salt), half.zero());
    for term in &hash.terms {
        let pointer = argument_at(builder, term.pointer);
        let low = builder.resize(builder.resize(pointer, half), word);
        let high = builder.resize(builder.shift_right(pointer, module.i64(32)), half);
        lows = builder.add(lows, builder.mul(low, module.i64(term.low.into())));
        highs = builder.add(highs, builder.mul(high, module.i32(term.high)));
    }
    builder.add(
        lows,
        builder.shift_left(builder.resize(highs, word), module.i64(32)),
    )
}

/// The eight bytes at `offset` in the kernel's arguments, which a question is about.
fn argument_at(builder: &Builder, offset: u32) -> Value {
    let (kernel, word) = (builder.function(), builder.module.int(64));
    let mut placed = kernel
        .parameters()
        .into_iter()
        .zip(lay_out_parameters(kernel));
    let (parameter, bytes) =
        (placed.find(|it| it.1.contains(&offset))).expect("a question is about an argument");
    if copied_type(parameter).is_none() {
        return builder.cast(parameter, word);
    }
    let inside = offset - bytes.start;
    let load = builder.load(word, builder.field(parameter, inside as usize));
    let known = u64::from(inside) | parameter.argument_alignment().unwrap_or(1) | 8;
    load.set_alignment(1 << known.trailing_zeros());
    load
}

/// The address of the answers, from `at` on. Only the first slot is tried on the usual path.
fn search(at: Value, tag: Value, zeros: Value) -> Value {
    const FIELD: usize = offset_of!(Binding, directory);
    const _: () = assert!(offset_of!(Binding, directory_mask) == FIELD + 8);
    const _: () = assert!(
        ((offset_of!(ModuleState, binding) + FIELD) as u64).is_multiple_of(STATE_ALIGNMENT)
    );
    let builder = Builder::before(at);
    let module = builder.module;
    let (word, half, pointer) = (module.int(64), module.int(32), zeros.ty());
    let both = load_binding(&builder, Target::Nvptx, FIELD, word.vector(2));
    let directory = builder.cast(builder.element(both, word, 0), pointer);
    let mask = builder.resize(builder.element(both, word, 1), half);
    let first = builder.resize(builder.shift_right(tag, module.i64(SLOT_SHIFT)), half);
    let try_slot = |builder: &Builder, way: u32| {
        let offset = builder.and(builder.add(first, module.i32(way * SLOT_BYTES)), mask);
        let slot = builder.offset(directory, builder.resize(offset, word));
        let slot = builder.invariant_load(word.vector(2), slot);
        let is_hit = builder.compare(Predicate::LLVMIntEQ, builder.element(slot, word, 0), tag);
        (
            is_hit,
            builder.cast(builder.element(slot, word, 1), pointer),
        )
    };
    let (is_hit, usual) = try_slot(&builder, 0);
    let head = at.block();
    let back = at.add_cold_block_unless(is_hit);
    let cold = Builder::before(back);
    let other = (1..WAYS).fold(zeros, |otherwise, way| {
        let (is_hit, answers) = try_slot(&cold, way);
        cold.select(is_hit, answers, otherwise)
    });
    Builder::before(at).phi(pointer, &[(usual, head), (other, back.block())])
}
