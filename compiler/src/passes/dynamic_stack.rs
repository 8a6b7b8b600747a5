//! Makes an `alloca` of variable size take no more of the stack than it should.
//!
//! LLVM 22 scales such an `alloca` by the wave's size even where the stack pointer counts one lane's
//! bytes, as on gfx942 and gfx11. It also drops the pointer's low bits when it saves it. A plain
//! build often survives both, but a checked one has a frame record below the `alloca` and its
//! callees' above. The code measures the scale as it runs, so it is right without the fault too.

use crate::context::Context;
use crate::ir::{Builder, Opcode, Predicate, Value};
use crate::target::space;

/// The stack's alignment, which is the least that an `alloca` takes.
const STEP: u32 = 16;

pub(crate) fn correct(context: &Context) {
    for function in context.covered_functions() {
        let mut allocas = function.instructions();
        allocas.retain(|value| value.is(Opcode::LLVMAlloca) && !value.is_static_alloca());
        if !allocas.is_empty() {
            let scale = measure_scale(&Builder::before(function.gather_static_allocas()));
            allocas.into_iter().for_each(|alloca| shrink(alloca, scale));
        }
    }
}

/// Emits the base-two logarithm of the scale, and leaves the stack pointer a multiple of the scale.
fn measure_scale(builder: &Builder) -> Value {
    let module = builder.module;
    let (word, private) = (module.int(32), module.pointer(space::PRIVATE));
    let saved = builder.intrinsic("llvm.stacksave", &[private], &[]);
    // With a size that LLVM could see, these would be part of the fixed frame.
    let size = builder.assembly(word, &format!("s_mov_b32 $0, {STEP}"), "=s");
    let [first, second] = [(); 2].map(|()| builder.dynamic_alloca(size, STEP.into()));
    let taken = builder.sub(builder.cast(second, word), builder.cast(first, word));
    let is_scaled = builder.compare(Predicate::LLVMIntNE, taken, size);
    let rounded_up = builder.offset(saved, builder.resize(is_scaled, word));
    builder.intrinsic("llvm.stackrestore", &[private], &[rounded_up]);
    let zeros = builder.intrinsic("llvm.cttz", &[word], &[taken, module.int(1).zero()]);
    builder.sub(zeros, module.i32(STEP.ilog2()))
}

fn shrink(alloca: Value, scale: Value) {
    let builder = Builder::before(alloca);
    let module = builder.module;
    let element = module.i32(module.size_of(alloca.allocated_type()) as u32);
    let bytes = builder.mul(builder.resize(alloca.operand(0), scale.ty()), element);
    let asked = builder.add(builder.shift_right(bytes, scale), module.i32(1));
    alloca.replace_with(builder.dynamic_alloca(asked, alloca.alignment()));
}
