//! Sends `malloc`, `free`, `new` and `delete` to device-lib's heap, with the site of each call.

use hipsan_abi::finding::Location;
use hipsan_abi::info::Action;
use hipsan_abi::symbols::{
    CHECKED_ALLOC, CHECKED_FREE, CHECKED_FREE_IN_FRAME, PLAIN_ALLOC, PLAIN_FREE,
};

use super::openmp::{self, globalized};
use crate::context::Context;
use crate::ir::{Builder, Module, Value};
use crate::settings::Passes;
use crate::target::Target;

/// Whether `symbol` is one of the functions in the headers that end in the allocator.
pub(crate) fn is_wrapper(symbol: &str) -> bool {
    let operators = ["_Znw", "_Zna", "_Zdl", "_Zda"];
    matches!(symbol, "malloc" | "free") || operators.iter().any(|start| symbol.starts_with(start))
}

pub(crate) fn is_free(function: Value) -> bool {
    [PLAIN_FREE, CHECKED_FREE].contains(&function.name().as_str())
}

/// Replaces the vendor's allocator with declarations of ours, which take and return integers.
pub(crate) fn declare_allocator(module: Module, target: Target) {
    let vendors = if target == Target::Nvptx || openmp::is_offloaded(module) {
        ["malloc", "free"]
    } else {
        [PLAIN_ALLOC, PLAIN_FREE]
    };
    let ours = [(PLAIN_ALLOC, module.int(64)), (PLAIN_FREE, module.void())];
    for (vendor, (name, result)) in vendors.into_iter().zip(ours) {
        let Some(old) = module.function(vendor) else {
            continue;
        };
        old.delete_body();
        old.set_name("");
        let new = module.declare(name, result.function(&[module.int(64)]));
        for call in old.call_sites() {
            let [argument] = call.arguments()[..] else {
                continue;
            };
            let builder = Builder::before(call);
            let returned = builder.call(new, &[builder.cast(argument, module.int(64))]);
            // Merged calls would lose their lines.
            returned.add_attribute("nomerge");
            if !call.ty().is_void() {
                call.replace_uses_with(builder.cast(returned, call.ty()));
            }
            call.erase();
        }
        old.replace_uses_with(new);
        old.erase_function();
    }
}

/// The `Location` of `instruction`, to which device-lib adds the module's number.
pub(crate) fn location(context: &mut Context, instruction: Value) -> Value {
    let action = globalized::variable(context, instruction).map_or(Action::Call, Action::Declare);
    let site = context.info.site(instruction, action);
    context.module.i64(Location::site(0, site.0).0)
}

pub(crate) fn give_sites(context: &mut Context, function: Value, frame: Value) {
    if !context.passes.contains(Passes::BOUNDS) {
        return;
    }
    for call in function.call_instructions() {
        let (name, arguments) = match call.callee().map(Value::name).as_deref() {
            Some(PLAIN_ALLOC) => (CHECKED_ALLOC, 2),
            Some(PLAIN_FREE) if frame.is_zero() => (CHECKED_FREE, 2),
            Some(PLAIN_FREE) => (CHECKED_FREE_IN_FRAME, 3),
            _ => continue,
        };
        let all = [call.operand(0), location(context, call), frame];
        call.replace_with(Builder::before(call).call_named(name, call.ty(), &all[..arguments]));
    }
}
