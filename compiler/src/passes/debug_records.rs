//! Drops the records of where variables live, unless the user has asked for them.
//!
//! Reports need full debug information only for the names of objects. To carry every other variable
//! through the optimiser and the back end would take a tenth of the time.

use crate::analysis::pointer::final_uses;
use crate::ir::{Module, Opcode, Value};
use crate::settings::wants_debug_records;

/// Keeps those of the variables that may become objects.
pub(crate) fn drop_for_scalars(function: Value) {
    if !wants_debug_records() && !function.has_attribute("optnone") {
        let mut scalars = function.entry().instructions();
        scalars.retain(|&it| it.is_static_alloca() && is_only_accessed_whole(it));
        scalars.into_iter().for_each(Value::drop_debug_declaration);
    }
}

/// Keeps those of the variables that have stayed on the stack, which the init check names.
pub(crate) fn drop_for_registers(module: Module) {
    if !wants_debug_records() {
        let functions = module.definitions();
        functions.into_iter().for_each(Value::drop_debug_values);
    }
}

fn is_only_accessed_whole(variable: Value) -> bool {
    let ty = variable.allocated_type();
    final_uses(variable).into_iter().all(|(user, pointer)| {
        pointer.without_casts() == variable
            && match user.opcode() {
                Some(Opcode::LLVMLoad | Opcode::LLVMStore) if user.is_volatile() => false,
                Some(Opcode::LLVMLoad) => user.ty() == ty,
                Some(Opcode::LLVMStore) => user.operand(0) != pointer && user.operand(0).ty() == ty,
                _ => user.calls("llvm.lifetime."),
            }
    })
}
