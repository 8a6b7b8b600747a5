//! What LLVM's amdgcn back end needs of a checked module: the inputs that functions are passed, no
//! code for other GPUs, and traps in a form that it expands correctly.
//! `library` readies device-lib for it, and `calls` and `spared` make the calls to device-lib cheap.

mod calls;
mod library;
mod spared;

pub(crate) use calls::shape_calls;
pub(crate) use library::adapt_device_lib;
pub(crate) use spared::spare_registers;

use crate::analysis::pointer::{Address, final_uses};
use crate::ir::{Builder, Module, Opcode, Value};

/// The inputs that a report's thread comes from.
const THREAD_INPUTS: [&str; 3] = [
    "amdgpu-no-workitem-id-x",
    "amdgpu-no-workitem-id-y",
    "amdgpu-no-workitem-id-z",
];

/// Those that its block and its launch come from.
const BLOCK_INPUTS: [&str; 4] = [
    "amdgpu-no-workgroup-id-x",
    "amdgpu-no-workgroup-id-y",
    "amdgpu-no-workgroup-id-z",
    "amdgpu-no-dispatch-ptr",
];

/// What else a function can be told that it does not need, and added code may need.
const MEMORY_INPUTS: [&str; 2] = ["amdgpu-no-flat-scratch-init", "amdgpu-no-lds-kernel-id"];

/// ROCm's device libraries choose their code by these constants. Without the optimiser, what is meant
/// for other GPUs would reach the back end, which cannot compile it.
pub(crate) fn drop_code_for_other_gpus(module: Module) {
    let constants =
        ["__oclc_ISA_version", "__oclc_wavefrontsize64"].map(|name| module.variable(name));
    let users = constants.into_iter().flatten().flat_map(Value::users);
    let loads = users.filter(|user| user.is(Opcode::LLVMLoad));
    let mut functions = Vec::from_iter(loads.map(Value::function));
    functions.dedup();
    functions.into_iter().for_each(Value::fold_constants);
}

/// Has each function find the hidden arguments once. Where two branches each find `blockDim`, LLVM
/// otherwise merges the two addresses, and takes the result for different in each lane.
pub(crate) fn share_hidden_arguments(module: Module) {
    for block in module.calls_to("llvm.amdgcn.implicitarg.ptr") {
        let start = block.function().entry().terminator();
        if block.block() != start.block() {
            let is_field = |user: &Value| {
                user.is(Opcode::LLVMGetElementPtr)
                    && user.operands()[1..].iter().all(|it| it.is_constant())
            };
            block.move_before(start);
            let fields = block.users().into_iter().filter(is_field);
            fields.for_each(|field| field.move_before(start));
        }
    }
}

/// Takes back what LLVM has concluded about inputs that no function needs.
pub(crate) fn restore_inputs(module: Module) {
    for function in module.definitions() {
        for input in THREAD_INPUTS
            .iter()
            .chain(&BLOCK_INPUTS)
            .chain(&MEMORY_INPUTS)
        {
            function.remove_attribute(input);
        }
    }
}

/// Keeps HIP's heap from the kernels unless some code uses it. LLVM asks for it in unoptimised code
/// and around calls that it cannot see, as device-lib's are until the end. HIP 6 then sets the heap
/// up in the middle of the launch, and puts a cooperative kernel's arguments on top of its barrier.
pub(crate) fn drop_unused_heap(module: Module) {
    /// Among the hidden arguments.
    const HEAP_OFFSET: i64 = 96;
    let reads_heap = |(user, pointer): (Value, Value)| {
        user.is(Opcode::LLVMLoad) && Address::of(module, pointer).constant == HEAP_OFFSET
    };
    let blocks = module.calls_to("llvm.amdgcn.implicitarg.ptr");
    if !blocks.into_iter().flat_map(final_uses).any(reads_heap) {
        for function in module.definitions() {
            function.add_attribute("amdgpu-no-heap-ptr");
        }
    }
}

/// On gfx11, LLVM 22 loses its place when it expands a trap that ends its block, and leaves the
/// calls in later blocks unexpanded. So each trap is followed by an instruction that emits no
/// code. Says whether there were any.
pub(crate) fn ready_traps(module: Module) -> bool {
    let mut traps = ["llvm.trap", "llvm.ubsantrap"]
        .map(|name| module.calls_to(name))
        .concat();
    traps.retain(|trap| trap.next().is(Opcode::LLVMUnreachable));
    for trap in &traps {
        Builder::before(trap.next()).intrinsic("llvm.amdgcn.unreachable", &[], &[]);
    }
    !traps.is_empty()
}
