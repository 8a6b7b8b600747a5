//! What LLVM's amdgcn back end needs of a checked module: the inputs that functions are passed, no
//! code for other GPUs, and traps in a form that it expands correctly.

use hipsan_abi::info::Action;
use hipsan_abi::symbols;

use crate::analysis::access::Access;
use crate::analysis::pointer::Address;
use crate::ir::{Block, Builder, Module, Opcode, Value};
use crate::target::space;

/// The inputs that a report's thread and block come from.
const POSITION_INPUTS: [&str; 7] = [
    "amdgpu-no-workitem-id-x",
    "amdgpu-no-workitem-id-y",
    "amdgpu-no-workitem-id-z",
    "amdgpu-no-workgroup-id-x",
    "amdgpu-no-workgroup-id-y",
    "amdgpu-no-workgroup-id-z",
    "amdgpu-no-dispatch-ptr",
];

/// What else a function can be told that it does not need, and added code may need.
const MEMORY_INPUTS: [&str; 2] = ["amdgpu-no-flat-scratch-init", "amdgpu-no-lds-kernel-id"];

/// What device-lib never needs, so that no caller has to pass it.
const UNNEEDED_INPUTS: [&str; 12] = [
    "amdgpu-no-queue-ptr",
    "amdgpu-no-dispatch-id",
    "amdgpu-no-implicitarg-ptr",
    "amdgpu-no-lds-kernel-id",
    "amdgpu-no-hostcall-ptr",
    "amdgpu-no-heap-ptr",
    "amdgpu-no-multigrid-sync-arg",
    "amdgpu-no-default-queue",
    "amdgpu-no-completion-action",
    "amdgpu-no-cluster-id-x",
    "amdgpu-no-cluster-id-y",
    "amdgpu-no-cluster-id-z",
];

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

/// Takes back what LLVM has concluded about inputs that no function needs.
pub(crate) fn restore_inputs(module: Module) {
    for function in module.definitions() {
        for input in POSITION_INPUTS.iter().chain(&MEMORY_INPUTS) {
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
    let reads_heap = |instruction: Value| {
        instruction.is(Opcode::LLVMLoad) && {
            let address = Address::of(module, instruction.operand(0));
            address.anchor.calls("llvm.amdgcn.implicitarg.ptr") && address.constant == HEAP_OFFSET
        }
    };
    let uses_heap = |function: &Value| function.instructions().into_iter().any(reads_heap);
    let functions = module.definitions();
    if !functions.iter().any(uses_heap) {
        for function in functions {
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

pub(crate) fn adapt_device_lib(library: Module) {
    for call in library.calls_to(symbols::DISPATCH_ADDRESS) {
        let builder = Builder::before(call);
        let packet = builder.intrinsic("llvm.amdgcn.dispatch.ptr", &[], &[]);
        call.replace_with(builder.cast(packet, call.ty()));
    }
    for call in library.calls_to(symbols::FLAT_FROM_LDS) {
        let builder = Builder::before(call);
        let pointer = builder.cast(call.operand(0), library.pointer(space::SHARED));
        call.replace_with(builder.flat_address(pointer));
    }
    let asks_position = |instruction: Value| instruction.calls("llvm.amdgcn.work");
    for function in library.definitions() {
        for input in UNNEEDED_INPUTS {
            function.add_attribute(input);
        }
        function.set_attribute("amdgpu-agpr-alloc", "0");
        let accesses = function.instructions().into_iter().flat_map(Access::all_of);
        accesses.for_each(|access| tell_what_rust_cannot(library, access));
        let verdicts = [symbols::CHECK_POINTER, symbols::CHECK_OBJECT];
        if verdicts
            .iter()
            .any(|name| function.name().starts_with(name))
        {
            pin_inputs(function);
        }
        if !function.instructions().into_iter().any(asks_position) {
            for input in POSITION_INPUTS {
                function.add_attribute(input);
            }
        }
    }
}

/// Tells the register allocator what a kernel does best with, since it knows which registers a callee
/// changes. The scalar inputs stay in theirs, so that no call has to load them anew. The thread's
/// number does not, or every wave would start by moving it there.
fn pin_inputs(function: Value) {
    for end in function.blocks().into_iter().map(Block::terminator) {
        if end.is(Opcode::LLVMRet) {
            let builder = Builder::before(end);
            let inputs = [
                "dispatch.ptr",
                "workgroup.id.x",
                "workgroup.id.y",
                "workgroup.id.z",
            ]
            .map(|name| builder.intrinsic(&format!("llvm.amdgcn.{name}"), &[], &[]));
            builder.constrain("{s[4:5]},{s12},{s13},{s14},~{v31}", &inputs);
        }
    }
}

/// In device-lib, atomics are on global memory, and the module's state is constant.
fn tell_what_rust_cannot(library: Module, access: Access) {
    let instruction = access.instruction;
    if access.action == Action::Atomic {
        let builder = Builder::before(instruction);
        let global = builder.cast(access.pointer(), library.pointer(space::GLOBAL));
        instruction.set_operand(access.operand, global);
    } else if Some(Address::of(library, access.pointer()).anchor)
        == library.variable(symbols::MODULE)
    {
        instruction.set_metadata("invariant.load", &[]);
    }
}
