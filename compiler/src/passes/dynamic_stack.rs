//! Gives an `alloca` of variable size its right place and size on the stack.
//!
//! LLVM 22 multiplies the size by the wave's, adds it to the stack pointer, and takes the old pointer
//! as the address. Where the pointer counts one lane's bytes, as on gfx942, gfx11 and gfx12, the size is
//! then too large, and saving the pointer drops its low bits. Where it counts the wave's, as on gfx90a
//! and gfx10, the address is too large. A plain build often survives, but a checked one has a frame
//! record below the `alloca` and its callees' above. The code measures the scale as it runs, so it is
//! right without the fault too.

use crate::analysis::scope::{LIFETIME_END, LIFETIME_START, markers};
use crate::context::Context;
use crate::ir::{Builder, Opcode, Predicate, Value};
use crate::target::space;

/// The stack's alignment, which is the least that an `alloca` takes.
const STEP: u32 = 16;
/// With either of these features, the stack pointer counts one lane's bytes.
const FLAT_SCRATCH: [&str; 2] = ["architected-flat-scratch", "enable-flat-scratch"];

pub(crate) fn correct(context: &Context) {
    for function in context.covered_functions() {
        let mut allocas = function.instructions_of(&[Opcode::LLVMAlloca]);
        allocas.retain(|value| !value.is_static_alloca());
        if allocas.is_empty() {
            continue;
        }
        let counts_lanes = FLAT_SCRATCH.iter().any(|name| function.has_feature(name));
        let builder = Builder::before(function.gather_static_allocas());
        let scale = measure_scale(&builder, counts_lanes);
        let mend = if counts_lanes { shrink } else { lower_address };
        allocas.into_iter().for_each(|alloca| mend(alloca, scale));
    }
}

/// Emits the base-two logarithm of the scale, and leaves the stack pointer a multiple of the scale.
fn measure_scale(builder: &Builder, counts_lanes: bool) -> Value {
    let module = builder.module;
    let (word, private) = (module.int(32), module.pointer(space::PRIVATE));
    let saved = builder.intrinsic("llvm.stacksave", &[private], &[]);
    // With a size that LLVM could see, these would be part of the fixed frame.
    let size = builder.assembly(word, &format!("s_mov_b32 $0, {STEP}"), "=s");
    let [first, second] = [(); 2].map(|()| builder.dynamic_alloca(size, STEP.into()));
    let taken = builder.sub(builder.cast(second, word), builder.cast(first, word));
    let restored = if counts_lanes {
        let is_scaled = builder.compare(Predicate::LLVMIntNE, taken, size);
        builder.offset(saved, builder.resize(is_scaled, word))
    } else {
        saved
    };
    builder.intrinsic("llvm.stackrestore", &[private], &[restored]);
    let zeros = builder.intrinsic("llvm.cttz", &[word], &[taken, module.int(1).zero()]);
    builder.sub(zeros, module.i32(STEP.ilog2()))
}

fn lower_address(alloca: Value, scale: Value) {
    // These may only name an `alloca` itself.
    for name in [LIFETIME_START, LIFETIME_END] {
        markers(alloca, name).into_iter().for_each(Value::erase);
    }
    let (users, builder) = (alloca.users(), Builder::before(alloca.next()));
    let address = builder.shift_right(builder.cast(alloca, scale.ty()), scale);
    let lowered = builder.cast(address, alloca.ty());
    for user in users {
        user.replace_operand(alloca, lowered);
    }
}

fn shrink(alloca: Value, scale: Value) {
    let builder = Builder::before(alloca);
    let module = builder.module;
    let element = module.i32(module.size_of(alloca.allocated_type()) as u32);
    let bytes = builder.mul(builder.resize(alloca.operand(0), scale.ty()), element);
    let asked = builder.add(builder.shift_right(bytes, scale), module.i32(1));
    alloca.replace_with(builder.dynamic_alloca(asked, alloca.alignment()));
}
