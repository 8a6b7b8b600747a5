//! Gives device-lib what Rust cannot say, before it is linked in: address spaces, assembly, and
//! which inputs it needs.

use hipsan_abi::info::Action;
use hipsan_abi::symbols;

use super::BLOCK_INPUTS;
use crate::analysis::access::Access;
use crate::analysis::pointer::Address;
use crate::ir::{Block, Builder, Module, Opcode, Value};
use crate::target::space;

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

/// Each takes an address in its space as an integer, and gives the flat one.
const CASTS: [(&str, u32); 3] = [
    (symbols::FLAT_FROM_LDS, space::SHARED),
    ("__hipsan_flat_from_stack", space::PRIVATE),
    ("__hipsan_in_constant_memory", space::CONSTANT),
];

/// Each gives back its argument through empty assembly with these constraints.
const SETTLERS: [(&str, &str); 3] = [
    ("__hipsan_settle", "=v,0"),
    ("__hipsan_settle_word", "=v,0"),
    ("__hipsan_settle_uniform", "=s,0"),
];

pub(crate) fn adapt_device_lib(library: Module) {
    supply_functions(library);
    let asks_block = |instruction: Value| instruction.calls("llvm.amdgcn.workgroup");
    for function in library.definitions() {
        for input in UNNEEDED_INPUTS {
            function.add_attribute(input);
        }
        // Otherwise each caller's stack would count as dynamic, and HIP would give it scratch for that.
        function.add_attribute("norecurse");
        function.set_attribute("amdgpu-agpr-alloc", "0");
        // Only with a profile does the back end refrain from hoisting cold code out of loops.
        function.set_entry_count(1 << 20);
        let accesses = function.instructions().into_iter().flat_map(Access::all_of);
        accesses.for_each(|access| tell_what_rust_cannot(library, access));
        if is_verdict(function) {
            pin_inputs(function);
        }
        if !function.call_instructions().into_iter().any(asks_block) {
            for input in BLOCK_INPUTS {
                function.add_attribute(input);
            }
        }
    }
}

pub(super) fn is_verdict(function: Value) -> bool {
    let verdicts = [
        symbols::CHECK_POINTER,
        symbols::CHECK_ARGUMENT,
        symbols::CHECK_OBJECT,
        symbols::REPORT,
    ];
    verdicts
        .iter()
        .any(|name| function.name().starts_with(name))
}

fn supply_functions(library: Module) {
    let supply = |name, emit: &dyn Fn(&Builder, Value) -> Value| {
        for call in library.calls_to(name) {
            call.replace_with(emit(&Builder::before(call), call));
        }
    };
    supply(symbols::DISPATCH_ADDRESS, &|builder, call| {
        let packet = builder.intrinsic("llvm.amdgcn.dispatch.ptr", &[], &[]);
        builder.cast(packet, call.ty())
    });
    for (name, space) in CASTS {
        supply(name, &|builder, call| {
            let pointer = builder.cast(call.operand(0), library.pointer(space));
            builder.cast(
                builder.cast(pointer, library.pointer(space::FLAT)),
                call.ty(),
            )
        });
    }
    for (name, constraints) in SETTLERS {
        supply(name, &|builder, call| {
            builder.hide(call.operand(0), constraints)
        });
    }
}

/// Tells the register allocator what a kernel does best with, since it knows which registers a callee
/// changes. The scalar inputs stay in theirs, so that no call has to load them anew.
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
            builder.constrain("{s[4:5]},{s12},{s13},{s14}", &inputs);
        }
    }
}

/// In device-lib, atomics and volatile stores are to global memory, and the module's state is constant.
fn tell_what_rust_cannot(library: Module, access: Access) {
    let instruction = access.instruction;
    let anchor = Address::of(library, access.pointer()).anchor;
    let move_to = |space| {
        let pointer = Builder::before(instruction).cast(access.pointer(), library.pointer(space));
        instruction.set_operand(access.operand, pointer);
    };
    let is_to_record = instruction.is(Opcode::LLVMStore) && instruction.is_volatile();
    if access.action == Action::Atomic || is_to_record {
        move_to(space::GLOBAL);
    } else if Some(anchor) == library.variable(symbols::MODULE) {
        instruction.set_metadata("invariant.load", &[]);
    } else if let Some(space @ (space::CONSTANT | space::PRIVATE)) = anchor.address_space() {
        move_to(space);
    }
}
