//! Gives exact bounds to the locals that clang has *globalized*.
//!
//! Another thread cannot reach a thread's stack, so clang takes each local whose address is used, every
//! array among them, from the runtime's `__kmpc_alloc_shared`. That cuts them from one buffer, with no
//! gaps. The optimiser moves most back to the stack or to LDS. What is left goes to device-lib's heap.

use hipsan_abi::info::{ObjectId, Space};
use hipsan_abi::symbols::{PLAIN_ALLOC, PLAIN_FREE};

use crate::context::Context;
use crate::ir::{Builder, Module, Opcode, Value};
use crate::target::is_shared_variable;

const ALLOCATE: &str = "__kmpc_alloc_shared";
const RELEASE: &str = "__kmpc_free_shared";
/// On an allocation: the variable's name, and whether a team shares it.
const VARIABLE: &str = "hipsan.globalized";
const ALIGNMENT: u64 = 16;

/// Call it before the optimiser, which could erase an overflow before the variable is a local again.
pub(super) fn sort_out(module: Module) {
    for call in module.calls_to(ALLOCATE) {
        match call.operand(0).as_integer() {
            Some(size) if stays_in_function(call) => return_to_stack(call, size as u64),
            _ => {
                let name = module.metadata_string(&call.name());
                let is_shared = module.i32(is_given_to_team(call).into());
                call.set_metadata(VARIABLE, &[name, is_shared.as_metadata()]);
                call.add_attribute("nomerge");
            }
        }
    }
}

fn stays_in_function(pointer: Value) -> bool {
    pointer.users().into_iter().all(|user| match user.opcode() {
        Some(Opcode::LLVMLoad) => true,
        Some(Opcode::LLVMStore) => user.operand(0) != pointer,
        Some(Opcode::LLVMGetElementPtr) => stays_in_function(user),
        _ => user.calls(RELEASE) || user.calls("llvm.mem"),
    })
}

/// An outlined region gets its variables as arguments, or through an array of their addresses.
fn is_given_to_team(pointer: Value) -> bool {
    pointer.users().into_iter().any(|user| match user.callee() {
        Some(callee) => callee.name().contains("_omp_outlined"),
        None if user.is(Opcode::LLVMStore) => {
            let mut place = user.operand(1).without_casts();
            while place.is(Opcode::LLVMGetElementPtr) {
                place = place.operand(0).without_casts();
            }
            place.name().starts_with("captured_vars_addrs")
        }
        None => false,
    })
}

fn return_to_stack(call: Value, size: u64) {
    let (module, name) = (call.function().module(), call.name());
    let releases = call.users().into_iter().filter(|it| it.calls(RELEASE));
    releases.for_each(Value::erase);
    let builder = Builder::before(call.function().entry().first());
    let local = builder.alloca(module.int(8).array(size), ALIGNMENT);
    call.replace_with(builder.cast(local, call.ty()));
    local.set_name(&name);
}

/// Keeps the link's optimiser from changing the two functions, whose calls `move_to_heap` must find.
pub(crate) fn pin_allocator(module: Module) {
    let functions = [ALLOCATE, RELEASE].map(|name| module.function(name));
    let functions = Vec::from_iter(functions.into_iter().flatten());
    for function in &functions {
        function.remove_attribute("alwaysinline");
        function.add_attribute("noinline");
    }
    module.keep(&functions);
}

/// The optimiser calls a variable that it has moved to LDS `NAME_shared`, perhaps with a number.
pub(super) fn restore_names(module: Module) {
    for variable in module.variables() {
        if is_shared_variable(variable)
            && variable.is_local()
            && let Some((name, _)) = variable.name().rsplit_once("_shared")
        {
            variable.set_name(&format!("{name}.shared"));
        }
    }
}

pub(super) fn move_to_heap(module: Module) {
    let word = module.int(64);
    for (name, ours, result) in [
        (ALLOCATE, PLAIN_ALLOC, word),
        (RELEASE, PLAIN_FREE, module.void()),
    ] {
        for call in module.calls_to(name) {
            let builder = Builder::before(call);
            let new = builder.call_named(ours, result, &[builder.cast(call.operand(0), word)]);
            if let Some(variable) = call.metadata(VARIABLE) {
                new.set_metadata(
                    VARIABLE,
                    &Vec::from_iter(variable.into_iter().map(Value::as_metadata)),
                );
            }
            if !result.is_void() {
                call.replace_uses_with(builder.cast(new, call.ty()));
            }
            call.erase();
        }
        module
            .function(name)
            .into_iter()
            .for_each(|it| module.stop_keeping(it));
    }
}

/// The variable that this call of the allocator makes, if it makes one.
pub(crate) fn variable(context: &mut Context, allocation: Value) -> Option<ObjectId> {
    let [name, is_shared] = allocation.metadata(VARIABLE)?[..] else {
        return None;
    };
    let space = match is_shared.is_zero() {
        true => Space::Stack,
        false => Space::Shared,
    };
    Some(
        context
            .info
            .object(space, None, &name.as_metadata_string()?),
    )
}
